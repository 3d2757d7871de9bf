http_parser_dep = dependency('libllhttp', required: false, include_type: 'system')
http_parser_args = ['-DHAVE_LLHTTP']
if not http_parser_dep.found()
  # http-parser has no pkg-config file.
  http_parser_dep = cc.find_library('http_parser', has_headers: 'http_parser.h', required: false)
  http_parser_args = []
endif

if http_parser_dep.found()
  examples += {
    'http': executable(
      'gyre-http',
      'main.c',
      'prometheus.c',
      'reply.c',
      'request.c',
      'route.c',
      'session.c',
      'syntax.c',
      c_args: http_parser_args,
      dependencies: [example_dep, http_parser_dep],
    ),
  }
endif
