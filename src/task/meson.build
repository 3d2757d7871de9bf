gyre_sources += files(
  'change.c',
  'run.c',
  'set.c',
)
