examples += {'supervise': executable('gyre-supervise', 'supervise.c', dependencies: example_dep)}
