sockets = declare_dependency(
  dependencies: common,
  link_with: static_library(
    'sockets',
    ['client.c', 'meter.c', 'server.c'],
    dependencies: common,
  ),
)

foreach name, library : contenders
  executable('echo-' + name, 'echo_' + name + '.c', dependencies: [sockets, library])
endforeach
executable('echo-liburing', 'echo_liburing.c', 'ring.c', dependencies: [sockets, liburing_dep])
executable(
  'hello-liburing',
  ['echo_liburing.c', 'ring.c'],
  c_args: '-DANSWER_HTTP',
  dependencies: [sockets, liburing_dep],
)

foreach name, moves : {'moved': '1', 'unmoved': '0'}
  executable(
    'echo-' + name,
    'move_echo.c',
    c_args: '-DMOVES=' + moves,
    dependencies: [sockets, gyre_dep],
  )
endforeach
executable('move-cost', 'move_cost.c', dependencies: [sockets, gyre_dep])

executable('load-echo', 'load_echo.c', 'ring.c', dependencies: [sockets, liburing_dep])
executable('load-idle', 'load_idle.c', dependencies: sockets)
executable('load-stream', 'load_stream.c', dependencies: sockets)

if gyre_tls_dep.found()
  tls = declare_dependency(
    dependencies: [sockets, openssl_dep],
    link_with: static_library('tls', 'tls.c', dependencies: [sockets, openssl_dep]),
  )
  libevent_tls = [contenders['libevent'], dependency('libevent_openssl', include_type: 'system')]
  executable('tls-gyre', 'tls_gyre.c', dependencies: [tls, gyre_tls_dep])
  executable('tls-libevent', 'tls_libevent.c', dependencies: [tls, libevent_tls])
  executable('load-tls', 'load_tls.c', dependencies: tls)
endif
