gyre_sources += files('table.c')
