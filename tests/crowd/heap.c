/* The linker sends the allocator's calls through here, which works with any libc and sanitizer. */
#include "crowd/crowd.h"

#include <malloc.h>

static _Atomic int64_t in_use;

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
void real_free(void *block) __asm__("__real_free");

void *weighed_malloc(size_t size) __asm__("__wrap_malloc");
void *weighed_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *weighed_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void weighed_free(void *block) __asm__("__wrap_free");

/* With the least header that an allocator needs. */
static int64_t weight_of(void *block) {
    return block ? (int64_t)(malloc_usable_size(block) + sizeof(size_t)) : 0;
}

static void *counted(void *block) {
    in_use += weight_of(block);
    return block;
}

void *weighed_malloc(size_t size) {
    return counted(real_malloc(size));
}

void *weighed_calloc(size_t count, size_t size) {
    return counted(real_calloc(count, size));
}

void *weighed_realloc(void *block, size_t size) {
    int64_t before = weight_of(block);
    void *moved = real_realloc(block, size);
    in_use -= moved ? before : 0;
    return counted(moved);
}

void weighed_free(void *block) {
    in_use -= weight_of(block);
    real_free(block);
}

int64_t heap_in_use(void) {
    return in_use;
}
