gyre_sources += files(
  'file.c',
  'pipe.c',
  'sigpipe.c',
  'socket.c',
)
