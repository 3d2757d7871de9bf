gyre_sources += files(
  'relay.c',
  'splice.c',
)
