gyre_sources += files(
  'hashed.c',
  'heap.c',
  'heap_4ary.c',
  'heap_binary.c',
  'hierarchical.c',
  'hierarchy.c',
  'wheel.c',
)
