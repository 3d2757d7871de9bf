gyre_sources += files(
  'fd.c',
  'id_table.c',
  'invalid.c',
  'jitter.c',
  'siphash.c',
)
