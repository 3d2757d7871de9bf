with_tls = gyre_tls_dep.found()
codecs = ['frames'] + (with_tls ? ['tls'] : [])
codecs_library = static_library(
  'codecs',
  'choice.c',
  'frames.c',
  with_tls ? ['tls.c'] : [],
  c_args: with_tls ? ['-DWITH_TLS'] : [],
  dependencies: [
    test_dep.partial_dependency(includes: true, compile_args: true),
    with_tls ? [openssl_dep] : [],
  ],
)
codecs_dep = declare_dependency(
  link_with: codecs_library,
  dependencies: with_tls ? tls_fixtures_dep : conn_fixtures_dep,
)
