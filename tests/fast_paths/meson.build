counted_calls = [
  'gyre_loop_step', 'gyre_loop_advance', 'gyre_loop_run',
  'io_uring_queue_init_params', 'io_uring_enter2', 'epoll_ctl',
  'recv', 'send', 'sendmsg', 'sendfile' + large_file_suffix, 'splice', 'pipe2',
  'accept4', 'shutdown', 'clock_gettime', 'timerfd_settime', 'eventfd_write',
  'gyre__transport_poll',
]
foreach name : ['one_request', 'receiving', 'sending', 'turn']
  test_programs += {
    'name': 'fast_paths/' + name,
    'sources': files(name + '.c', 'calls.c', '../load/throng.c'),
    'dependencies': conn_fixtures_dep,
    'link_args': '-Wl,--wrap=' + ',--wrap='.join(counted_calls),
  }
endforeach
