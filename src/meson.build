liburing_dep = dependency('liburing', version: '>= 2.3')
private_include = include_directories('.')

gyre_sources = []
subdir('base')
subdir('wheel')
subdir('loop')
subdir('io')
subdir('filter')
subdir('table')
subdir('task')
subdir('cache')

libgyre = library(
  'gyre',
  gyre_sources,
  include_directories: [public_include, private_include],
  dependencies: [liburing_dep, threads_dep],
  # Lets the library call, and inline, its own public functions directly.
  c_args: '-fno-semantic-interposition',
  link_args: [
    '-Wl,-Bsymbolic-functions',
    '-Wl,-z,nodelete', # a lookup that hangs may outlive its loop, and a dlclose
  ],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)

gyre_dep = declare_dependency(include_directories: public_include, link_with: libgyre)
meson.override_dependency('gyre', gyre_dep)

import('pkgconfig').generate(
  libgyre,
  description: 'An event loop for Linux servers: io_uring sockets and one timing wheel',
)

gyre_tls_dep = dependency('', required: false)
if openssl_dep.found()
  subdir('tls')
endif
