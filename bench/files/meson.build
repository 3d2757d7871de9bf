foreach name : ['log', 'read', 'upload']
  executable(name, name + '.c', 'scratch.c', dependencies: [common, gyre_dep, contenders['libuv']])
endforeach
