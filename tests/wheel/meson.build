foreach name : ['tick', 'slot', 'hierarchy', 'conformance', 'differential']
  test_programs += {'name': 'wheel/' + name, 'sources': files(name + '.c'), 'backends': false}
endforeach
