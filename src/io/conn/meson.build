gyre_sources += files(
  'call.c',
  'connect.c',
  'facts.c',
  'kept.c',
  'ledger.c',
  'life.c',
  'queue.c',
  'read.c',
  'stats.c',
  'timeout.c',
  'write.c',
)
