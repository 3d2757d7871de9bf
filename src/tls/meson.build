libgyre_tls = library(
  'gyre-tls',
  'decode.c',
  'failure.c',
  'identity.c',
  'info.c',
  'layer.c',
  'name.c',
  'resume.c',
  'sessions.c',
  'settings.c',
  'source.c',
  'tickets.c',
  'tls.c',
  'trust.c',
  'why.c',
  dependencies: [gyre_dep, openssl_dep, threads_dep],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)

gyre_tls_dep = declare_dependency(link_with: libgyre_tls, dependencies: gyre_dep)
meson.override_dependency('gyre-tls', gyre_tls_dep)

import('pkgconfig').generate(
  libgyre_tls,
  description: 'TLS for the connections of gyre, on OpenSSL',
  requires: libgyre,
)
