gyre_sources += files(
  'address.c',
  'anchor.c',
  'bind.c',
  'dial.c',
  'resolver.c',
  'socket.c',
  'udp.c',
)
