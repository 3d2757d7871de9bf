example_dep = declare_dependency(
  link_with: static_library(
    'example_common',
    'duration.c',
    'failures.c',
    'flags.c',
    gyre_tls_dep.found() ? 'secure.c' : 'secure_absent.c',
    'serve.c',
    dependencies: [gyre_dep, gyre_tls_dep, threads_dep],
  ),
  include_directories: '.',
  dependencies: [gyre_dep, threads_dep],
)
