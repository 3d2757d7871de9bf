gyre_sources += files(
  'pipe.c',
  'sigpipe.c',
  'socket.c',
)
