examples += {'echo': executable('gyre-echo', 'echo.c', dependencies: example_dep)}
