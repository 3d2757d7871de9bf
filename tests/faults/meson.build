scarce_calls = [
  'malloc', 'calloc', 'realloc', 'reallocarray', 'free', 'mmap64',
  'socket', 'accept4', 'eventfd', 'timerfd_create', 'signalfd', 'pipe2', 'fcntl64',
  'epoll_create1', 'epoll_ctl', 'pthread_create',
  'io_uring_queue_init_params', 'io_uring_register_files', 'io_uring_register_buf_ring',
]

test_programs += {
  'name': 'faults/exhaustion',
  'sources': files('exhaustion.c', 'scarcity.c', 'workload_io.c', 'workload_time.c'),
  'link_args': '-Wl,--wrap=' + ',--wrap='.join(scarce_calls),
}
