gyre_sources += files(
  'hashed.c',
  'heap.c',
  'heap_4ary.c',
  'heap_binary.c',
  'hierarchy.c',
  'hierarchy_adapter.c',
  'wheel.c',
)
