hiredis_dep = dependency('hiredis', version: '>= 0.14', required: false, include_type: 'system')
if hiredis_dep.found()
  examples += {
    'redis': executable(
      'gyre-redis',
      'hiredis_adapter.c',
      'redis.c',
      dependencies: [example_dep, hiredis_dep],
    ),
  }
endif
