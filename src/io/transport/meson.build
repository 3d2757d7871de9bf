gyre_sources += files(
  'transport.c',
)
