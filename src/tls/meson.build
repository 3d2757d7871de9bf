# libgyre-tls, which sets gyre_tls_dep.
