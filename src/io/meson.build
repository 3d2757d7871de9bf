subdir('net')
subdir('conn')
subdir('server')
