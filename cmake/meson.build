# Meson exports no CMake targets, and its own helpers would need CMake to be installed.
cmake_folder = get_option('libdir') / 'cmake/gyre'
cmake_values = {
  'VERSION': meson.project_version(),
  'POINTER_SIZE': cc.sizeof('void *'),
  'LIBDIR': get_option('prefix') / get_option('libdir'),
  'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
  'SHARED': get_option('default_library') == 'static' ? 'FALSE' : 'TRUE',
  'TLS': gyre_tls_dep.found() ? 'TRUE' : 'FALSE',
}

foreach name : ['gyre-config.cmake', 'gyre-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    install_dir: cmake_folder,
    install_tag: 'devel',
  )
endforeach
