# It runs each seed on both backends itself, in order to compare them.
test_programs += {
  'name': 'crowd/property',
  'sources': files('audit.c', 'chores.c', 'heap.c', 'peers.c', 'property.c', 'run.c', 'server.c'),
  'link_args': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free',
  'backends': false,
  'codecs': true,
}

test_programs += {
  'name': 'crowd/migration',
  'sources': files(
    'migration.c',
    'migration_server.c',
    gyre_tls_dep.found() ? '../pipeline/tls.c' : '../pipeline/no_tls.c',
  ),
  'dependencies': gyre_tls_dep.found() ? tls_fixtures_dep : conn_fixtures_dep,
  'threads': true,
}
