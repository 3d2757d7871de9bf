# Not a test, since it takes minutes: scripts/soak runs it.
executable(
  'soak',
  files('clients.c', 'main.c', 'server.c', 'soak.c', 'surge.c', 'timers.c'),
  dependencies: test_dep,
)
