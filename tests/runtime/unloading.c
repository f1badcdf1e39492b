/* Loads the affine library at the path given, uses it many times, unloads it, and then forks. */
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "affine.h"
#include "counted_memory.h"

#define FUNCTION(name) ((__typeof__(name) *)dlsym(library, #name))

static void cycle(void *library, int64_t rows) {
    static float x[3000];
    static int64_t indices[1];
    aotc_tensor inputs[] = {{x, sizeof x, AOTC_FLOAT32, 2, {rows, 3}}, {indices, 8, AOTC_INT64, 1, {1}}};
    aotc_tensor outputs[2] = {0};
    affine_context *context;
    assert(FUNCTION(affine_open)(&(aotc_options){.threads = 2}, &context) == AOTC_OK);
    assert(FUNCTION(affine_run)(context, inputs, outputs) == AOTC_OK);
    assert(FUNCTION(affine_run)(context, NULL, outputs) != AOTC_OK);
    FUNCTION(affine_close)(context);
}

/* Allocations, mappings and open files. */
static long held(void) {
    int maps = open("/proc/self/maps", O_RDONLY);
    long count = live + maps;
    for (char letter; read(maps, &letter, 1) == 1;) count += letter == '\n';
    close(maps);
    return count;
}

int main(int count, char **arguments) {
    void *library = dlopen(arguments[count - 1], RTLD_NOW);
    cycle(library, 1000); /* the C library keeps the first thread's stack for the next */
    long at_rest = held();
    for (int i = 0; i < 10000; i++) cycle(library, i % 100 ? 10 : 1000); /* the larger wakes the worker */
    assert(held() == at_rest);
    assert(dlclose(library) == 0 && !dlopen(arguments[count - 1], RTLD_NOW | RTLD_NOLOAD));

    int status;
    if (fork() == 0) _exit(0);
    assert(wait(&status) > 0 && status == 0);
}
