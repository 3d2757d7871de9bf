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

executable('load-echo', 'load_echo.c', 'ring.c', dependencies: [sockets, liburing_dep])
executable('load-churn', 'load_churn.c', dependencies: sockets)
executable('load-idle', 'load_idle.c', dependencies: sockets)

shared_module('count-allocations', 'count_allocations.c', name_prefix: '')
