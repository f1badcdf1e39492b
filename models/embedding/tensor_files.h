/* The C side of tensor_files.py. A bundle's header comes first. */
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TENSORS = 256 };

static inline void read_tensors(const char *path, aotc_tensor tensors[MOST_TENSORS]) {
    FILE *file = fopen(path, "rb");
    if (!file) exit(2);
    for (aotc_tensor *x = tensors; x < tensors + MOST_TENSORS && fread(x, sizeof *x, 1, file); x++)
        if (!(x->data = malloc(x->nbytes ? x->nbytes : 1)) || fread(x->data, 1, x->nbytes, file) != x->nbytes) exit(2);
    fclose(file);
}

static inline void write_tensors(const char *path, const aotc_tensor *tensors, int count) {
    FILE *file = fopen(path, "wb");
    if (!file) exit(2);
    for (const aotc_tensor *x = tensors; x < tensors + count; x++) {
        fwrite(x, sizeof *x, 1, file);
        fwrite(x->data, 1, x->nbytes, file);
    }
    fclose(file);
}
