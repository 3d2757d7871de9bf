# Every build compiles the targets, so that they cannot rot; only scripts/fuzz can link them.
fuzz_include = include_directories('../../examples/common', '../../examples/kv')

fuzz_targets = {
  'address': [],
  'cron': [],
  'tls_name': files('../../src/tls/name.c'),
  'duration': files('../../examples/common/duration.c'),
  'handover': [],
  'journal_line': files('../../examples/journal/line.c'),
  'kv_request': files('../../examples/kv/request.c'),
  'proxy_header': [],
}

fuzz_dependencies = {}
if is_variable('http_request_dep')
  fuzz_targets += {'http_request': []}
  fuzz_dependencies += {'http_request': http_request_dep}
endif
if gyre_tls_dep.found()
  fuzz_targets += {'tls_source': files('../../src/tls/source.c', '../../src/tls/why.c')}
  fuzz_dependencies += {'tls_source': openssl_dep}
endif
if 'websocket' in get_variable('examples', {})
  fuzz_targets += {'websocket_upgrade': []}
  fuzz_dependencies += {'websocket_upgrade': recipes['websocket']}
endif

fuzzers = []
foreach name, parser : fuzz_targets
  target = static_library(
    'fuzz_' + name,
    [name + '.c', parser],
    include_directories: [public_include, private_include, fuzz_include],
    dependencies: fuzz_dependencies.get(name, []),
  )
  if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    fuzzers += executable(
      name,
      link_whole: target,
      dependencies: [test_dep, gyre_tls_dep],
      link_args: '-fsanitize=fuzzer',
    )
  endif
endforeach
if fuzzers.length() > 0
  alias_target('fuzzers', fuzzers)
endif
