net_fixture = files('fixture.c')

foreach topic : ['address', 'backlog', 'connect', 'drain', 'listener', 'unix']
  test_programs += {'name': 'net/' + topic, 'sources': [net_fixture, files(topic + '.c')]}
endforeach

test_programs += [
  {'name': 'net/descriptors', 'sources': [net_fixture, files('descriptors.c')]},
  {
    'name': 'net/handover',
    'sources': [net_fixture, files('handover.c')],
    'link_args': '-Wl,--wrap=fstat' + large_file_suffix,
    'threads': true,
  },
  {'name': 'net/restart', 'sources': [net_fixture, files('restart.c')], 'threads': true},
  {
    'name': 'net/listen_options',
    'sources': [net_fixture, files('listen_options.c')],
    'link_args': '-Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo,--wrap=setsockopt',
  },
  {
    'name': 'net/lookup',
    'sources': [net_fixture, files('lookup.c')],
    'link_args': '-Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo,--wrap=socket,--wrap=bind',
    'threads': true,
  },
  {
    'name': 'net/reply',
    'sources': [net_fixture, files('reply.c')],
    'link_args': '-Wl,--wrap=sendmsg',
  },
  {
    'name': 'net/resolver',
    'sources': [net_fixture, files('resolver.c')],
    'link_args': '-Wl,--wrap=getaddrinfo,--wrap=pthread_create',
    'threads': true,
  },
  {
    'name': 'net/socket_file',
    'sources': [net_fixture, files('socket_file.c')],
    'link_args': '-Wl,--wrap=bind',
  },
  {'name': 'net/teardown', 'sources': [net_fixture, files('teardown.c')], 'threads': true},
  {
    'name': 'net/udp',
    'sources': [net_fixture, files('udp.c')],
    'link_args': '-Wl,--wrap=epoll_ctl,--wrap=sendmsg',
  },
]
