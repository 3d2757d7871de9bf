test_programs += [
  {'name': 'server/broadcast', 'sources': files('broadcast.c'), 'threads': true},
  {'name': 'server/embedded', 'sources': files('embedded.c', 'client.c'), 'threads': true},
  {'name': 'server/group', 'sources': files('group.c', 'client.c'), 'threads': true},
  {
    'name': 'server/group_drain',
    'sources': files('group_drain.c', 'client.c'),
    'threads': true,
    'link_args': '-Wl,--wrap=gyre__id_next',
  },
  {
    'name': 'server/group_endings',
    'sources': files('group_endings.c', 'client.c'),
    'threads': true,
  },
  {
    'name': 'server/group_loops',
    'sources': files('group_loops.c'),
    'threads': true,
    'link_args': '-Wl,--wrap=io_uring_queue_init_params',
  },
  {'name': 'server/signals', 'sources': files('signals.c'), 'threads': true},
  {'name': 'server/stats', 'sources': files('stats.c', 'client.c')},
  {'name': 'server/watch', 'sources': files('watch.c', 'client.c')},
]

test_programs += {
  'name': 'server/group_move',
  'sources': files('group_move.c'),
  'dependencies': conn_fixtures_dep,
  'threads': true,
}
