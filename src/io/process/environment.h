/* A child's environment. */
#ifndef GYRE_IO_PROCESS_ENVIRONMENT_H
#define GYRE_IO_PROCESS_ENVIRONMENT_H

/* `base` with `changes` applied, as gyre_spawn_options describes; either may be NULL. Free the
 * list, whose strings are those that were given. NULL without memory. */
const char **gyre__environment_new(const char *const *base, const char *const *changes);

#endif
