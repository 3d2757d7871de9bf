examples += {'proxy': executable('gyre-proxy', 'proxy.c', dependencies: example_dep)}
