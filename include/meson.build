public_include = include_directories('.')

# Editing either the header or the project version brings meson back to this check.
version_header = import('fs').read('gyre/version.h')
foreach part, index : {'MAJOR': 0, 'MINOR': 1, 'PATCH': 2}
  definition = '#define GYRE_VERSION_@0@ @1@'.format(part, version_numbers[index])
  assert(version_header.contains(definition + '\n'), 'gyre/version.h should say: ' + definition)
endforeach

install_subdir(
  'gyre',
  install_dir: get_option('includedir'),
  exclude_files: openssl_dep.found() ? [] : ['tls.h'],
)
