project('server', 'c')

executable('server', 'server.c', dependencies: dependency('gyre'))
executable('tls_server', 'tls_server.c', dependencies: dependency('gyre-tls'))
