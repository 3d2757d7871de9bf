gyre_sources += files(
  'acceptor.c',
  'broadcast.c',
  'gate.c',
  'group.c',
  'group_drain.c',
  'group_listen.c',
  'handover.c',
  'inherit.c',
  'listener.c',
  'members.c',
  'listener_set.c',
)
