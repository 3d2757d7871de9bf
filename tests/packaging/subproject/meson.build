project('server', 'c')

executable('server', 'server.c', dependencies: dependency('gyre'))
