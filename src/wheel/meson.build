gyre_sources += files(
  'calendar.c',
  'hashed.c',
  'heap.c',
  'heap_4ary.c',
  'heap_binary.c',
  'hierarchy.c',
  'hierarchy_adapter.c',
  'slot.c',
  'timer_block.c',
  'wheel.c',
)
