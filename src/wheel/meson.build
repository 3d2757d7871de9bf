gyre_sources += files(
  'hierarchy.c',
)
