gyre_sources += files(
  'child.c',
  'environment.c',
  'launch.c',
  'pipe.c',
)
