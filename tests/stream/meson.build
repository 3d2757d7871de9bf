# What a connection's stream can be made of and pass through, on the rig of tests/conn.
foreach name : [
  'accepted',
  'endings',
  'files',
  'filters',
  'handshakes',
  'limits',
  'live',
  'pauses',
  'pieces',
  'rates',
  'relay',
  'relay_endings',
]
  test_programs += {
    'name': 'stream/' + name,
    'sources': files(name + '.c'),
    'dependencies': conn_fixtures_dep,
    'link_args': name == 'pieces' ? '-Wl,--wrap=malloc' : [],
  }
endforeach
