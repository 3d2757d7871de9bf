load_programs = {
  'quotas': {'kernel': true},
  'budgets': {},
  'multishot': {'kernel': true},
  'ending': {'kernel': true, 'threads': true, 'link_args': '-Wl,--wrap=io_uring_enter2'},
}
foreach name, extras : load_programs
  test_programs += extras + {
    'name': 'load/' + name,
    'sources': files(name + '.c', 'throng.c'),
    'dependencies': conn_fixtures_dep,
  }
endforeach
