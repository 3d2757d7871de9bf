if not gyre_tls_dep.found()
  subdir_done()
endif

# As with libgyre, tests link the objects. certs.h is for tests in other folders too.
tls_fixtures = static_library(
  'tls_fixtures',
  'certs.c',
  'ends.c',
  'tool.c',
  objects: libgyre_tls.extract_all_objects(recursive: true),
  dependencies: [test_dep.partial_dependency(includes: true, compile_args: true), openssl_dep],
)
tls_fixtures_dep = declare_dependency(
  link_with: tls_fixtures,
  dependencies: [conn_fixtures_dep, openssl_dep],
)

# No backend has a say in what these test.
foreach name : ['files', 'footprint', 'formats', 'oracles', 'policy']
  test_programs += {
    'name': 'tls/' + name,
    'sources': files(name + '.c'),
    'dependencies': tls_fixtures_dep,
    'backends': false,
  }
endforeach
foreach name : ['names', 'resumption', 'storm', 'stream', 'tickets', 'trust']
  test_programs += {
    'name': 'tls/' + name,
    'sources': files(name + '.c'),
    'dependencies': tls_fixtures_dep,
    'threads': name == 'resumption',
  }
endforeach
test_programs += {
  'name': 'tls/exhaustion',
  'sources': files('exhaustion.c', '../faults/scarcity.c'),
  'dependencies': tls_fixtures_dep,
  'link_args': '-Wl,--wrap=' + ',--wrap='.join(scarce_calls + 'gyre__tls_decode_pem'),
}
