curl_dep = dependency('libcurl', version: '>= 7.85', required: false)
if curl_dep.found()
  examples += {
    'fetch': executable(
      'gyre-fetch',
      'curl_adapter.c',
      'endings.c',
      'fetch.c',
      'part_file.c',
      dependencies: [example_dep, curl_dep],
    ),
  }
endif
