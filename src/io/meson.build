subdir('net')
subdir('conn')
subdir('server')
subdir('process')
