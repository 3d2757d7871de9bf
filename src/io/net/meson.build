gyre_sources += files(
  'address.c',
  'bind.c',
  'dial.c',
  'socket.c',
  'udp.c',
)
