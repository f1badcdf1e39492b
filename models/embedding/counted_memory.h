/* Stands in for the C library's allocator: counts the requests, and refuses number `doomed`. */
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static atomic_int requests, doomed, live;

static int refuse(void) { return ++requests == doomed; }
static void *count(void *memory) { return live += !!memory, memory; }

void *malloc(size_t bytes) { return refuse() ? NULL : count(__libc_malloc(bytes)); }
void *calloc(size_t items, size_t bytes) { return refuse() ? NULL : count(__libc_calloc(items, bytes)); }
void free(void *memory) { live -= !!memory, __libc_free(memory); }

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    if (refuse()) return ENOMEM;
    *memory = count(__libc_memalign(alignment, bytes));
    return 0;
}
