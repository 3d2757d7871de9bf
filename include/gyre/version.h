/* The version of these headers. Each minor release has its own soname, so recompile for it. */
#ifndef GYRE_VERSION_H
#define GYRE_VERSION_H

/* One of the three numbers of the version, as in MAJOR.MINOR.PATCH. */
#define GYRE_VERSION_MAJOR 0
#define GYRE_VERSION_MINOR 3
#define GYRE_VERSION_PATCH 0

/* For #if: whether these headers are at least as new as the given release. */
#define GYRE_VERSION_AT_LEAST(major, minor, patch)                                                 \
    (GYRE_VERSION_MAJOR * 1000000 + GYRE_VERSION_MINOR * 1000 + GYRE_VERSION_PATCH >=              \
     (major)*1000000 + (minor)*1000 + (patch))

#endif
