# Tests link the library's objects, so they can reach hidden functions and wrap libc calls.
test_support = static_library(
  'test_support',
  'support/suite.c',
  objects: libgyre.extract_all_objects(recursive: true),
  include_directories: public_include,
  dependencies: cmocka_dep,
)
# glibc links `open` as `open64`, and so on. Wrapping both would catch the coverage runtime's calls.
is_glibc = cc.get_define('__GLIBC__', prefix: '#include <limits.h>') != ''
large_file_suffix = is_glibc ? '64' : ''

test_dep = declare_dependency(
  link_with: test_support,
  include_directories: [public_include, private_include, include_directories('.')],
  dependencies: [cmocka_dep, liburing_dep, threads_dep],
)

# Each folder adds its programs to this list:
#   name          such as 'conn/flow'
#   sources
#   backends      false for a program that makes no loop, which then runs once; default true
#   threads       true to be in the `threads` suite, which CI also runs under ThreadSanitizer
#   kernel        true to be in the `kernel` suite, as conn/* is, which CI also runs on other
#                 kernels. They are emulated, 10 to 30 times slower; false keeps a slow program out
#   codecs        true to run again through each filter of codec/, which GYRE_CODEC then names.
#                 Those runs are the `codecs` suite
#   c_args, link_args, dependencies, depends, env (a dictionary), is_parallel: as in meson
test_programs = []
subdir('base')
subdir('wheel')
subdir('loop')
subdir('conn')
subdir('stream')
subdir('process')
subdir('filter')
subdir('load')
subdir('fast_paths')
subdir('net')
subdir('server')
subdir('task')
subdir('faults')
subdir('tls')
subdir('codec')
subdir('file')
subdir('crowd')
subdir('pipeline')
subdir('docs')
subdir('fuzz')
subdir('soak')
subdir('examples')
subdir('interop')

suite_programs = {'library': [], 'threads': [], 'kernel': []}
foreach program : test_programs
  exe = executable(
    program['name'].underscorify(),
    program['sources'],
    c_args: program.get('c_args', []),
    link_args: program.get('link_args', []),
    dependencies: [
      test_dep,
      program.get('dependencies', []),
      program.get('codecs', false) ? codecs_dep : [],
    ],
  )
  suites = ['library']
  if program.get('threads', false)
    suites += 'threads'
  endif
  if program.get('kernel', program['name'].startswith('conn/'))
    suites += 'kernel'
  endif
  foreach suite : suites
    suite_programs += {suite: suite_programs[suite] + [exe]}
  endforeach
  foreach codec : [''] + (program.get('codecs', false) ? codecs : [])
    foreach backend : program.get('backends', true) ? ['io_uring', 'epoll'] : ['']
      test(
        ' '.join([program['name'], backend, codec]).strip(),
        exe,
        env: program.get('env', {}) + {'GYRE_BACKEND': backend, 'GYRE_CODEC': codec},
        depends: program.get('depends', []),
        suite: (codec == '' ? suites : ['library', 'codecs']) + (backend == 'epoll' ? ['epoll'] : []),
        is_parallel: program.get('is_parallel', true),
        timeout: 300,
      )
    endforeach
  endforeach
endforeach

foreach suite, programs : suite_programs
  alias_target(suite + '-tests', programs)
endforeach
