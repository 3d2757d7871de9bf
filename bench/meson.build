# libev exports libevent's names too, so no executable may link both.
contenders = {
  'gyre': gyre_dep,
  'libuv': dependency('libuv', include_type: 'system'),
  'libev': cc.find_library('ev', has_headers: 'ev.h'),
  'libevent': dependency('libevent_core', include_type: 'system'),
}

common = declare_dependency(
  include_directories: '.',
  link_with: static_library('bench', 'common/bench.c', 'common/options.c'),
)

subdir('timers')
subdir('sockets')
subdir('servers')
subdir('files')
