# Files as connections, on a disk that the tests can stall and break.
foreach name : ['reading', 'relays', 'syncs', 'writing']
  test_programs += {
    'name': 'file/' + name,
    'sources': files(name + '.c', 'disk.c'),
    'dependencies': conn_fixtures_dep,
    'link_args': '-Wl,--wrap=writev,--wrap=fdatasync,--wrap=close,--wrap=syscall',
    'threads': true,
    'codecs': name == 'relays',
  }
endforeach
