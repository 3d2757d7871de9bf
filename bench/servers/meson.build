executable('load-paced', 'load_paced.c', dependencies: sockets)
