journal_sources = files('client.c', 'disk.c', 'line.c', 'main.c', 'topic.c')
examples += {'journal': executable('gyre-journal', journal_sources, dependencies: example_dep)}
