# gyre against other projects' programs: test_NAME.py, written like the tests of the examples. They
# need many packages, so scripts/check/interop runs them and scripts/test does not.
interop_tests = [
  'haproxy',
  'kv_clients',
  'postgres',
  'socket_activation',
  'watchdog',
  'tls',
]

foreach name : interop_tests
  foreach backend : ['io_uring', 'epoll']
    test(
      'interop/' + name + ' ' + backend,
      python,
      args: files('test_' + name + '.py'),
      env: example_env + {
        'GYRE_BACKEND': backend,
        'PYTHONPATH': meson.project_source_root() / 'tests/examples',
      },
      depends: example_programs,
      suite: 'interop',
      timeout: 300,
    )
  endforeach
endforeach
