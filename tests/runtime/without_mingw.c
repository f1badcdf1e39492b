/* A Windows program as MSVC would compile it, but with no headers or start-up files, which only Microsoft has. */
#include "affine.h"

int _fltused;
__declspec(dllimport) void ExitProcess(unsigned status);

void start(void) {
    static float x[] = {1, 2, 3};
    static int64_t index[] = {2};
    static aotc_tensor inputs[] = {{x, 12, AOTC_FLOAT32, 2, {1, 3}}, {index, 8, AOTC_INT64, 1, {1}}}, outputs[2];
    affine_context *context;
    if (affine_open(NULL, &context) || affine_run(context, inputs, outputs)) ExitProcess(1);
    if (((float *)outputs[0].data)[2] != 36) ExitProcess(2);
    ExitProcess(affine_run(context, NULL, NULL) && *affine_error() == 't' ? 42 : 3);
}
