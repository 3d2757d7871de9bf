gyre_sources += files(
  'fd.c',
  'id_table.c',
  'jitter.c',
  'siphash.c',
)
