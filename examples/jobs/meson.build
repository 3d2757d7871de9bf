# Pipelines came with libpq 14.
jobs_libpq_dep = dependency('libpq', version: '>= 14', required: false, include_type: 'system')
if jobs_libpq_dep.found() and curl_dep.found()
  examples += {
    'jobs': executable(
      'gyre-jobs',
      'database.c',
      'dispatcher.c',
      'log.c',
      'main.c',
      'post.c',
      'table.c',
      dependencies: [example_dep, curl_adapter_dep, jobs_libpq_dep],
    ),
  }
endif
