docs_python = find_program('python3')
docs_env = {
  'PYTHONDONTWRITEBYTECODE': '1',
  'PYTHONPATH': meson.project_source_root() / 'tests/examples',
}

test(
  'docs/listings',
  docs_python,
  args: [files('test_listings.py'), cc.cmd_array()],
  env: docs_env,
  timeout: 300,
)

foreach name, page : {'readme': 'README.md', 'tutorial': 'docs/tutorial.md'}
  server = executable(
    name + '_server',
    custom_target(
      input: ['listings.py', meson.project_source_root() / page],
      output: name + '_server.c',
      command: [docs_python, '@INPUT@', '@OUTPUT@'],
    ),
    c_args: '-Wno-unused-parameter',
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
