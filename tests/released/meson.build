# scripts/check/abi puts this at the top of the released sources. It builds their tests and examples
# against the released library as installed, instead of against that library's objects.
project('released', 'c', default_options: ['c_std=c11', 'optimization=1', 'debug=false'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

gyre_dep = dependency('gyre')
threads_dep = dependency('threads')
others_dep = declare_dependency(
  include_directories: include_directories('src', 'tests'),
  dependencies: [dependency('cmocka'), dependency('liburing'), threads_dep],
)
test_dep = declare_dependency(
  dependencies: [others_dep, gyre_dep.partial_dependency(includes: true, compile_args: true)],
)
test_support = static_library('test_support', 'tests/support/suite.c', dependencies: test_dep)

# The linker cannot wrap the calls that a shared library makes, so programs that stage failures link
# the new library's archive.
new_archive_dep = declare_dependency(link_args: meson.project_source_root() / 'new/libgyre.a')

test_programs = []
foreach folder : ['wheel', 'loop', 'conn', 'net', 'server', 'task', 'faults']
  subdir('tests' / folder)
endforeach
subdir('examples')
subdir('tests/examples')

exceptions = import('fs').read('exceptions.txt')
foreach program : test_programs
  if exceptions.contains('\n' + program['name'] + ' * ')
    continue
  endif
  exe = executable(
    program['name'].underscorify(),
    program['sources'],
    link_args: program.get('link_args', []),
    link_with: test_support,
    dependencies: [
      program.get('dependencies', []),
      'link_args' in program ? new_archive_dep : gyre_dep,
      test_dep,
    ],
  )
  foreach backend : program.get('backends', true) ? ['io_uring', 'epoll'] : ['']
    test((program['name'] + ' ' + backend).strip(), exe, env: {'GYRE_BACKEND': backend}, timeout: 300)
  endforeach
endforeach
