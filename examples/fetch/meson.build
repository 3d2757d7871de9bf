curl_dep = dependency('libcurl', version: '>= 7.87', required: false)
if curl_dep.found()
  # gyre-jobs uses it too.
  curl_adapter_dep = declare_dependency(
    link_with: static_library(
      'curl_adapter',
      'curl_adapter.c',
      'curl_support.c',
      dependencies: [example_dep, curl_dep],
    ),
    include_directories: '.',
    dependencies: curl_dep,
  )
  examples += {
    'fetch': executable(
      'gyre-fetch',
      'endings.c',
      'fetch.c',
      'part_file.c',
      dependencies: [example_dep, curl_adapter_dep],
    ),
  }
endif
