gyre_sources += files(
  'relay.c',
)
