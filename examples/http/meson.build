http_parser_dep = dependency('libllhttp', required: false, include_type: 'system')
http_parser_args = ['-DHAVE_LLHTTP']
if not http_parser_dep.found()
  # http-parser has no pkg-config file.
  http_parser_dep = cc.find_library('http_parser', has_headers: 'http_parser.h', required: false)
  http_parser_args = []
endif

if http_parser_dep.found()
  # Also for its fuzzer.
  http_request_dep = declare_dependency(
    sources: files('request.c', 'syntax.c'),
    compile_args: http_parser_args,
    dependencies: http_parser_dep,
  )
  examples += {
    'http': executable(
      'gyre-http',
      'files.c',
      'main.c',
      'prometheus.c',
      'reply.c',
      'route.c',
      'session.c',
      dependencies: [example_dep, http_request_dep],
    ),
  }
endif
