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

readme_server = executable(
  'readme_server',
  custom_target(
    input: ['listings.py', meson.project_source_root() / 'README.md'],
    output: 'readme_server.c',
    command: [docs_python, '@INPUT@', '@OUTPUT@'],
  ),
  dependencies: gyre_dep,
)
foreach backend : ['io_uring', 'epoll']
  test(
    'docs/readme_server ' + backend,
    docs_python,
    args: files('test_readme_server.py'),
    env: docs_env + {'GYRE_BACKEND': backend, 'GYRE_README': readme_server.full_path()},
    depends: readme_server,
    timeout: 300,
  )
endforeach
