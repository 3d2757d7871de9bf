public_include = include_directories('.')

install_subdir('gyre', install_dir: get_option('includedir'))
