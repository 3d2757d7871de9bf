life = files('life.c', 'contender.c', 'held_clock.c')
stall = files('stall.c', 'contender.c')
dl = dependency('dl')

foreach name, library : contenders
  executable('life-' + name, life, name + '.c', dependencies: [common, library, dl])
  executable('stall-' + name, stall, name + '.c', dependencies: [common, library])
endforeach

executable('lateness', 'lateness.c', dependencies: [common, gyre_dep, contenders['libev']])
executable('tasks', 'tasks.c', dependencies: [common, gyre_dep])
