test_programs += [
  {'name': 'task/table', 'sources': files('table.c'), 'backends': false},
  {'name': 'task/tasks', 'sources': files('tasks.c')},
  {'name': 'task/first_turn', 'sources': files('first_turn.c')},
  {'name': 'task/threads', 'sources': files('threads.c'), 'threads': true},
  {'name': 'task/cache', 'sources': files('cache.c', 'cache_fixture.c')},
  {'name': 'task/take', 'sources': files('take.c', 'cache_fixture.c')},
  {'name': 'task/walk', 'sources': files('walk.c')},
  {'name': 'task/daemon', 'sources': files('daemon.c'), 'threads': true},
  {'name': 'task/wall', 'sources': files('wall.c')},
  {'name': 'task/crowd', 'sources': files('crowd.c')},
  {'name': 'task/model', 'sources': files('model.c')},
  {
    'name': 'task/kv_request',
    'sources': files('kv_request.c', '../../examples/kv/request.c'),
    'backends': false,
  },
]
