# Every build compiles the targets, so that they cannot rot; only scripts/fuzz can link them.
fuzz_include = include_directories('../../examples/common', '../../examples/kv')

fuzz_targets = {
  'address': [],
  'duration': files('../../examples/common/duration.c'),
  'kv_request': files('../../examples/kv/request.c'),
}

fuzzers = []
foreach name, parser : fuzz_targets
  target = static_library(
    'fuzz_' + name,
    [name + '.c', parser],
    include_directories: [public_include, private_include, fuzz_include],
  )
  if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    fuzzers += executable(
      name,
      link_whole: target,
      dependencies: test_dep,
      link_args: '-fsanitize=fuzzer',
    )
  endif
endforeach
if fuzzers.length() > 0
  alias_target('fuzzers', fuzzers)
endif
