gyre_sources += files(
  'change.c',
  'set.c',
)
