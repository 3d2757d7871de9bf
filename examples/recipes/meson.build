# A recipe is one file to copy: it uses gyre and the libraries listed here, and nothing of common/.
recipes = {
  'cron': [],
  'http2': [gyre_tls_dep, dependency('libnghttp2', version: '>= 1.49', required: false)],
  'postgres': [dependency('libpq', required: false, include_type: 'system')],
  'rate_limit': [],
  'watchdog': [dependency('libsystemd', required: false)],
  'websocket': [
    gyre_tls_dep,
    openssl_dep,
    cc.find_library('wslay', has_headers: 'wslay/wslay.h', required: false),
    http_parser_dep,
    declare_dependency(compile_args: http_parser_args),
  ],
}

foreach name, libraries : recipes
  buildable = true
  foreach library : libraries
    buildable = buildable and library.found()
  endforeach
  if buildable
    examples += {name: executable(name, name + '.c', dependencies: [gyre_dep, libraries])}
  endif
endforeach
