test_programs += [
  {'name': 'base/id_table', 'sources': files('id_table.c'), 'backends': false, 'threads': true},
  {'name': 'base/invalid', 'sources': files('invalid.c'), 'threads': true},
  {'name': 'base/lengths', 'sources': files('lengths.c'), 'backends': false},
  {
    'name': 'base/spike',
    'sources': files('spike.c'),
    'link_args': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=free',
  },
]
