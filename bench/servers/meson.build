executable('load-paced', 'load_paced.c', dependencies: sockets)
executable('load-appends', 'load_appends.c', dependencies: sockets)
