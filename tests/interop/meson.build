# gyre against other projects' programs: test_NAME.py, written like the tests of the examples. They
# need many packages, so scripts/check/interop runs them and scripts/test does not.
interop_tests = [
  'haproxy',
  'http2',
  'jobs_crash',
  'jobs_requests',
  'jobs_table',
  'kv_clients',
  'postgres',
  'socket_activation',
  'watchdog',
  'tls',
  'websocket',
]

# The same recipes with a heartbeat that a test can wait for.
foreach name : ['http2', 'websocket']
  if name in built_examples
    hasty = executable(
      'hasty_' + name,
      '../../examples/recipes' / name + '.c',
      c_args: '-DHEARTBEAT=GYRE_MS(500)',
      dependencies: [gyre_dep, recipes[name]],
    )
    example_env += {'GYRE_HASTY_' + name.to_upper(): hasty.full_path()}
    example_programs += hasty
  endif
endforeach

slow_lookup = shared_module('slow_lookup', 'slow_lookup.c', override_options: 'b_sanitize=none')

foreach name : interop_tests
  foreach backend : ['io_uring', 'epoll']
    test(
      'interop/' + name + ' ' + backend,
      python,
      args: files('test_' + name + '.py'),
      env: example_env + {
        'GYRE_BACKEND': backend,
        'GYRE_SLOW_LOOKUP': slow_lookup.full_path(),
        'PYTHONPATH': meson.project_source_root() / 'tests/examples',
      },
      depends: [example_programs, slow_lookup],
      suite: 'interop',
      timeout: 300,
    )
  endforeach
endforeach
