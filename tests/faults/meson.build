scarce_calls = [
  'malloc', 'calloc', 'realloc', 'reallocarray', 'free',
  'socket', 'accept4', 'eventfd', 'timerfd_create', 'signalfd', 'pipe2',
  'epoll_create1', 'epoll_ctl', 'pthread_create',
  'io_uring_queue_init_params', 'io_uring_register_files', 'io_uring_register_buf_ring',
]
foreach call : ['mmap', 'fcntl', 'open', 'openat']
  scarce_calls += call + large_file_suffix
endforeach

test_programs += {
  'name': 'faults/exhaustion',
  'sources': files(
    'exhaustion.c',
    'scarcity.c',
    'workload_files.c',
    'workload_io.c',
    'workload_moves.c',
    'workload_server.c',
    'workload_streams.c',
    'workload_time.c',
  ),
  'dependencies': conn_fixtures_dep,
  'link_args': '-Wl,--wrap=' + ',--wrap='.join(scarce_calls),
}

mischievous_calls = [
  'gyre__uring_open', 'gyre__epoll_open', 'gyre__intake_serve', 'recv', 'epoll_wait', 'free',
  'io_uring_enter2', 'io_uring_queue_exit',
]

test_programs += {
  'name': 'faults/hostile_kernel',
  'sources': files('hostile_kernel.c', 'mischief.c'),
  'dependencies': conn_fixtures_dep,
  'link_args': '-Wl,--wrap=' + ',--wrap='.join(mischievous_calls),
}

foreach name : ['fd_reuse', 'recovery']
  test_programs += {
    'name': 'faults/' + name,
    'sources': files(name + '.c'),
    'dependencies': conn_fixtures_dep,
  }
endforeach

test_programs += {
  'name': 'faults/refusals',
  'sources': files('refusals.c'),
  'backends': false,
  'link_args': '-Wl,--wrap=calloc,--wrap=epoll_ctl,--wrap=epoll_wait',
}
