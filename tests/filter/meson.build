test_programs += {
  'name': 'filter/proxy_header',
  'sources': files('proxy_header.c'),
  'backends': false,
}
test_programs += {
  'name': 'filter/proxy',
  'sources': files('proxy.c'),
  'dependencies': conn_fixtures_dep,
  'kernel': true,
}
