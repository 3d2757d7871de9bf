operations = files('operations.c', 'held_clock.c')
dl = dependency('dl')

foreach name, library : contenders
  executable('operations-' + name, operations, name + '.c', dependencies: [common, library, dl])
  executable('stall-' + name, 'stall.c', name + '.c', dependencies: [common, library])
endforeach

executable('operations-wheel', operations, 'wheel.c', dependencies: [common, gyre_dep, dl])
executable('lateness', 'lateness.c', dependencies: [common, gyre_dep])
executable('tasks', 'tasks.c', dependencies: [common, gyre_dep])
