test_programs += [
  {
    'name': 'net/udp',
    'sources': files('fixture.c', 'udp.c'),
    'link_args': '-Wl,--wrap=epoll_ctl',
  },
]
