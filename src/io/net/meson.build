gyre_sources += files(
  'address.c',
  'base_dir.c',
  'bind.c',
  'datagram_quota.c',
  'dial.c',
  'match.c',
  'reply.c',
  'resolver.c',
  'socket.c',
  'udp.c',
)
