project(
  'gyre',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 1.0.1',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

# Structs grow from one minor release to the next, so each has its own soname.
version_numbers = meson.project_version().split('.')
soversion = version_numbers[0] + '.' + version_numbers[1]

threads_dep = dependency('threads')
openssl_dep = dependency('openssl', version: '>= 3.0', required: get_option('tls'))

subdir('include')
subdir('src')
subdir('cmake')

doxygen = find_program('doxygen', required: get_option('reference'))
if doxygen.found()
  subdir('reference')
endif

if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif

cmocka_dep = dependency(
  'cmocka',
  version: '>= 1.1.5',
  required: get_option('tests').disable_auto_if(meson.is_subproject()),
)
if cmocka_dep.found()
  subdir('tests')
endif

if get_option('bench').enabled()
  subdir('bench')
endif
