subdir('common')

# Each folder adds its program, unless an optional dependency is missing.
examples = {}
subdir('chat')
subdir('demo')
subdir('echo')
subdir('fetch')
subdir('http')
subdir('jobs')
subdir('journal')
subdir('kv')
subdir('proxy')
subdir('recipes')
subdir('redial')
subdir('redis')
subdir('supervise')
