# End-to-end tests: tests/examples/test_NAME.py drives gyre-NAME. Each finds every example through
# a variable such as GYRE_ECHO, and skips its cases if its own was not built.
python = find_program('python3')
built_examples = get_variable('examples', {})

example_env = {'PYTHONDONTWRITEBYTECODE': '1', 'GYRE_SANITIZE': get_option('b_sanitize')}
example_env += {'GYRE_HAS_TLS': gyre_tls_dep.found().to_string()}
example_programs = []
foreach name, program : built_examples
  example_env += {'GYRE_' + name.to_upper(): program.full_path()}
  example_programs += program
endforeach

if 'journal' in built_examples
  faulty_journal = executable(
    'faulty-journal',
    [journal_sources, 'remote_disk.c'],
    dependencies: example_dep,
  )
  example_env += {'GYRE_FAULTY_JOURNAL': faulty_journal.full_path()}
  example_programs += faulty_journal
endif

example_tests = [
  'chat',
  'cron',
  'echo',
  'fetch',
  'http',
  'http_files',
  'http_proxy',
  'http_restart',
  'http_syntax',
  'http_systemd',
  'journal',
  'journal_syncs',
  'kv',
  'proxy',
  'rate_limit',
  'redial',
  'redis',
  'supervise',
  'tls',
]

foreach name : example_tests
  foreach backend : ['io_uring', 'epoll']
    test(
      'examples/' + name + ' ' + backend,
      python,
      args: files('test_' + name + '.py'),
      env: example_env + {'GYRE_BACKEND': backend},
      depends: example_programs,
      suite: backend == 'epoll' ? ['epoll'] : [],
      timeout: 300,
    )
  endforeach
endforeach
