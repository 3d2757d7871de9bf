gyre_sources += files(
  'backlog.c',
  'change.c',
  'run.c',
  'schedule.c',
  'set.c',
)
