conn_fixtures = static_library(
  'conn_fixtures',
  'chaos.c',
  'chaos_user.c',
  'chaos_write.c',
  'rig.c',
  'wire.c',
  dependencies: test_dep.partial_dependency(includes: true, compile_args: true),
)
conn_fixtures_dep = declare_dependency(link_with: [conn_fixtures, test_support])

test_programs += {
  'name': 'conn/round_trip',
  'sources': files('round_trip.c'),
  'codecs': true,
  'link_args': '-Wl,--wrap=malloc',
}
foreach name : ['crowd', 'endings', 'identity', 'input', 'output', 'property', 'real_clock', 'timeouts']
  test_programs += {
    'name': 'conn/' + name,
    'sources': files(name + '.c'),
    'codecs': true,
  }
endforeach
