gyre_sources += files(
  'fd.c',
  'id_table.c',
  'sized.c',
)
