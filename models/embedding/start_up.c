/* start_up LIBRARY NAME_open NAME_run INPUTS THREADS: loads a bundle, and prints what that cost. */
#include <dlfcn.h>
#include <string.h>
#include <time.h>

#include "types.h"

#include "counted_memory.h"
#include "tensor_files.h"

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static long status_bytes(const char *field) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && strncmp(line, field, strlen(field))) continue;
    fclose(status);
    return atol(line + strlen(field)) * 1024;
}

int main(int count, char **arguments) {
    static aotc_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
    if (count != 6) return 2;
    read_tensors(arguments[4], inputs);
    long resident = status_bytes("VmRSS:");

    double start = seconds();
    void *library = dlopen(arguments[1], RTLD_NOW), *context;
    aotc_status (*open_model)(const aotc_options *, void **) = dlsym(library, arguments[2]);
    aotc_status (*run)(void *, const aotc_tensor *, aotc_tensor *) = dlsym(library, arguments[3]);
    if (open_model(&(aotc_options){.threads = atoi(arguments[5])}, &context)) return 1;
    double opened = seconds();
    if (run(context, inputs, outputs)) return 1;
    double first = seconds();

    run(context, inputs, outputs); /* an output's memory comes in two blocks, which take turns */
    int before = requests;
    for (int i = 0; i < 2; i++) run(context, inputs, outputs);
    int allocations = requests - before;
    printf("%g %g %ld %d\n", opened - start, first - start, status_bytes("VmHWM:") - resident, allocations);
}
