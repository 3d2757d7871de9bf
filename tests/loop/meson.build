loop_programs = {
  'timers': {},
  'stalls': {'link_args': '-Wl,--wrap=clock_gettime,--wrap=gyre__counter_window'},
  'timer_load': {'link_args': '-Wl,--wrap=clock_gettime,--wrap=gyre__counter_window'},
  'precision': {},
  'wall': {},
  'cron': {},
  'clocks': {},
  'calls': {},
  'setup': {'link_args': '-Wl,--wrap=io_uring_queue_init_params'},
  'memory': {
    'link_args': [
      '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray',
      '-Wl,--wrap=mmap' + large_file_suffix,
    ],
  },
  'guest': {'kernel': true, 'link_args': '-Wl,--wrap=io_uring_enter2'},
  'inspect': {'link_args': '-Wl,--wrap=clock_gettime,--wrap=reallocarray'},
  'posts': {'threads': true},
  'lifetime': {'threads': true},
  'jobs': {'threads': true, 'link_args': '-Wl,--wrap=pthread_create'},
}
foreach name, extras : loop_programs
  test_programs += extras + {'name': 'loop/' + name, 'sources': files(name + '.c', 'probe.c')}
endforeach
