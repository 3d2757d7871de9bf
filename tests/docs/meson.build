docs_python = find_program('python3')
docs_env = {
  'PYTHONDONTWRITEBYTECODE': '1',
  'PYTHONPATH': meson.project_source_root() / 'tests/examples',
}

foreach language, compiler : {'c': cc.cmd_array(), 'c++': ['c++']}
  test(
    'docs/listings ' + language,
    docs_python,
    args: [files('test_listings.py'), language, compiler],
    env: docs_env,
    suite: 'pages', # these run none of the library
    timeout: 300,
  )
endforeach

test('docs/links', docs_python, args: files('test_links.py'), env: docs_env)

# Each program, and what listings.py makes its code from.
docs_programs = {
  'readme': {'from': files('../../README.md')},
  'tutorial': {'from': files('../../docs/tutorial.md')},
  'restart': {'from': files('../../docs/processes.md')},
  'recipes': {
    'from': files(
      'recipes.h',
      '../../docs/connections.md',
      '../../docs/filters.md',
      '../../docs/output.md',
      '../../docs/processes.md',
      '../../docs/timers.md',
    ),
    'main': files('recipes_server.c'),
  },
}

foreach name, program : docs_programs
  listings = custom_target(
    input: ['listings.py', program['from']],
    output: name + '_listings.c',
    command: [docs_python, '@INPUT@', '@OUTPUT@'],
  )
  server = executable(
    name + '_server',
    listings,
    program.get('main', []),
    c_args: ['-Wno-unused-parameter', '-Wno-missing-prototypes', '-Wno-missing-declarations'],
    dependencies: gyre_dep,
  )
  foreach backend : ['io_uring', 'epoll']
    test(
      'docs/' + name + '_server ' + backend,
      docs_python,
      args: files('test_' + name + '_server.py'),
      env: docs_env + {'GYRE_BACKEND': backend, 'GYRE_' + name.to_upper(): server.full_path()},
      depends: server,
      timeout: 300,
    )
  endforeach
endforeach
