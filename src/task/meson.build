gyre_sources += files(
  'cache.c',
  'cache_entry.c',
  'cache_load.c',
  'jitter.c',
  'siphash.c',
  'table.c',
  'task.c',
  'tasks.c',
)
