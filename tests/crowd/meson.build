# It runs each seed on both backends itself, in order to compare them.
test_programs += {
  'name': 'crowd/property',
  'sources': files('audit.c', 'chores.c', 'heap.c', 'peers.c', 'property.c', 'run.c', 'server.c'),
  'link_args': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free',
  'backends': false,
  'codecs': true,
}
