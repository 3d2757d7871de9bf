/* Defines the function that the linker's --wrap=name puts in place of `name`. */
#ifndef TESTS_FAULTS_WRAP_H
#define TESTS_FAULTS_WRAP_H

#include <features.h>

#define REAL(name) real_##name

#define WRAP(result, name, ...) WRAP_SYMBOL(#name, result, name, __VA_ARGS__)

/* For calls such as `open`, which glibc links as `open64` and musl under their own name. */
#ifdef __GLIBC__
#define WRAP_LARGE_FILE(result, name, ...) WRAP_SYMBOL(#name "64", result, name, __VA_ARGS__)
#else
#define WRAP_LARGE_FILE WRAP
#endif

#define WRAP_SYMBOL(symbol, result, name, ...)                                                     \
    result real_##name(__VA_ARGS__) __asm__("__real_" symbol);                                     \
    result wrap_##name(__VA_ARGS__) __asm__("__wrap_" symbol);                                     \
    result wrap_##name(__VA_ARGS__)

#endif
