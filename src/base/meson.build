gyre_sources += files(
  'id_table.c',
  'sized.c',
)
