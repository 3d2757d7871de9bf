examples += {
  'kv': executable(
    'gyre-kv',
    'commands.c',
    'info.c',
    'keys.c',
    'kv.c',
    'reply.c',
    'request.c',
    'session.c',
    dependencies: example_dep,
  ),
}
