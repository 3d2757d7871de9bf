examples += {'chat': executable('gyre-chat', 'chat.c', dependencies: example_dep)}
