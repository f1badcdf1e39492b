/* Loads the affine library at the path given, uses it, unloads it, and then forks. */
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "affine.h"

int main(int count, char **arguments) {
    void *library = dlopen(arguments[count - 1], RTLD_NOW);
    __typeof__(affine_open) *open_model = dlsym(library, "affine_open");
    __typeof__(affine_close) *close_model = dlsym(library, "affine_close");
    affine_context *context;
    assert(open_model(&(aotc_options){.threads = 2}, &context) == AOTC_OK);
    close_model(context);
    assert(dlclose(library) == 0 && !dlopen(arguments[count - 1], RTLD_NOW | RTLD_NOLOAD));

    int status;
    if (fork() == 0) _exit(0);
    assert(wait(&status) > 0 && status == 0);
}
