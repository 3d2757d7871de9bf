gyre_sources += files(
  'group.c',
  'listener.c',
)
