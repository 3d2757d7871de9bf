gyre_sources += files(
  'address.c',
  'base_dir.c',
  'bind.c',
  'dial.c',
  'fd_queue.c',
  'match.c',
  'reply.c',
  'resolver.c',
  'socket.c',
  'udp.c',
  'udp_set.c',
)
