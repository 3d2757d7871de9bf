examples += {'redial': executable('gyre-redial', 'redial.c', dependencies: example_dep)}
