example_dep = declare_dependency(
  link_with: static_library(
    'example_common',
    'duration.c',
    'flags.c',
    'serve.c',
    dependencies: gyre_dep,
  ),
  include_directories: '.',
  dependencies: [gyre_dep, threads_dep],
)
