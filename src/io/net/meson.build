gyre_sources += files(
  'address.c',
  'anchor.c',
  'bind.c',
  'dial.c',
  'reply.c',
  'resolver.c',
  'share.c',
  'socket.c',
  'udp.c',
)
