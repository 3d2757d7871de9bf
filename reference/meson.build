custom_target(
  'reference',
  output: ['html', 'man3'],
  command: [
    find_program('python3'),
    '-B',
    files('generate.py'),
    ['--doxygen', doxygen, '--version', meson.project_version()],
    gyre_tls_dep.found() ? [] : ['--without', 'tls.h'],
    ['--depfile', '@DEPFILE@'],
    '@OUTDIR@',
  ],
  depfile: 'reference.d',
  depend_files: ['annotate.py', 'Doxyfile'],
  install: true,
  install_dir: [get_option('datadir') / 'doc/gyre', get_option('mandir')],
  install_tag: ['doc', 'man'],
)
