examples += {
  'kv': executable('gyre-kv', 'commands.c', 'kv.c', 'request.c', dependencies: example_dep),
}
