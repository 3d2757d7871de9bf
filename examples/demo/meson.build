examples += {'demo': executable('gyre-demo', 'demo.c', dependencies: example_dep)}
