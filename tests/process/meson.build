foreach name : ['children', 'pipes']
  test_programs += {
    'name': 'process/' + name,
    'sources': files(name + '.c'),
    'dependencies': conn_fixtures_dep,
  }
endforeach
