gyre_sources += files(
  'backend/epoll.c',
  'backend/uring.c',
  'backend/uring_ring.c',
  'call.c',
  'clock.c',
  'handle.c',
  'loop.c',
  'mailbox.c',
  'pool.c',
  'timer.c',
  'turn.c',
)
