gyre_sources += files('proxy.c', 'proxy_header.c')
