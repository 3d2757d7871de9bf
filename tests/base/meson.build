test_programs += [
  {'name': 'base/lengths', 'sources': files('lengths.c'), 'backends': false},
  {'name': 'base/options', 'sources': files('options.c')},
]
