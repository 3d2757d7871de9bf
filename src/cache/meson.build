gyre_sources += files(
  'entry.c',
  'life.c',
  'load.c',
)
