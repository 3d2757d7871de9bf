/* Preloaded into a server, counts its calls to glibc's allocator. The count is kept in the file
 * that BENCH_COUNTER names, where the load can read it without disturbing the server. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Assembler names keep these declarations clear of libc's own. */
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *counted_malloc(size_t size) __asm__("malloc");
void *counted_calloc(size_t count, size_t size) __asm__("calloc");
void *counted_realloc(void *memory, size_t size) __asm__("realloc");
void *counted_aligned_alloc(size_t alignment, size_t size) __asm__("aligned_alloc");
int counted_posix_memalign(void **out, size_t alignment, size_t size) __asm__("posix_memalign");

static int64_t before_mapping;
static int64_t *allocations = &before_mapping;

__attribute__((constructor)) static void map_counter(void) {
    const char *path = getenv("BENCH_COUNTER");
    int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0 || ftruncate(fd, sizeof *allocations) < 0) {
        fputs("BENCH_COUNTER must name a writable file\n", stderr);
        exit(1);
    }
    void *mapped = mmap(NULL, sizeof *allocations, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if ((intptr_t)mapped == -1) {
        perror(path);
        exit(1);
    }
    allocations = mapped;
    close(fd);
}

void *counted_malloc(size_t size) {
    ++*allocations;
    return glibc_malloc(size);
}

void *counted_calloc(size_t count, size_t size) {
    ++*allocations;
    return glibc_calloc(count, size);
}

void *counted_realloc(void *memory, size_t size) {
    ++*allocations;
    return glibc_realloc(memory, size);
}

void *counted_aligned_alloc(size_t alignment, size_t size) {
    ++*allocations;
    return glibc_memalign(alignment, size);
}

int counted_posix_memalign(void **out, size_t alignment, size_t size) {
    void *memory = counted_aligned_alloc(alignment, size);
    if (!memory) {
        return ENOMEM;
    }
    *out = memory;
    return 0;
}
