gyre_sources += files(
  'block_pool.c',
  'bytes.c',
  'inbox.c',
  'pipe_pool.c',
  'queue.c',
  'shared_ref.c',
)
