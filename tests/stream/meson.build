# What a connection's stream can be made of and pass through, on the rig of tests/conn.
wrapped = {
  'files': '-Wl,--wrap=fcntl@0@,--wrap=pread@0@,--wrap=sendfile@0@'.format(large_file_suffix),
  'pieces': '-Wl,--wrap=malloc',
}
foreach name : [
  'accepted',
  'bandwidth',
  'endings',
  'files',
  'filters',
  'handshakes',
  'limits',
  'live',
  'move',
  'pauses',
  'pieces',
  'rates',
  'relay',
  'relay_endings',
]
  test_programs += {
    'name': 'stream/' + name,
    'sources': files(name + '.c', name == 'files' ? 'file_system.c' : []),
    'dependencies': conn_fixtures_dep,
    'link_args': wrapped.get(name, []),
  }
endforeach
