net_fixture = files('fixture.c')

foreach topic : ['address', 'connect', 'drain', 'listener', 'unix']
  test_programs += {'name': 'net/' + topic, 'sources': [net_fixture, files(topic + '.c')]}
endforeach

test_programs += [
  {
    'name': 'net/lookup',
    'sources': [net_fixture, files('lookup.c')],
    'link_args': '-Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo,--wrap=socket',
    'threads': true,
  },
  {'name': 'net/teardown', 'sources': [net_fixture, files('teardown.c')], 'threads': true},
  {
    'name': 'net/udp',
    'sources': [net_fixture, files('udp.c')],
    'link_args': '-Wl,--wrap=epoll_ctl',
  },
]
