/* Element types and sizes. */
#include "context.h"

/* So that a program's arithmetic on sizes has room to spare in 64 bits. */
#define LARGEST_TENSOR (UINT64_C(1) << 48)

static const struct {
    char name[16];
    uint8_t bytes;
} types[] = {
    [AOTC_FLOAT32] = {"float32", 4},
    [AOTC_UINT8] = {"uint8", 1},
    [AOTC_INT8] = {"int8", 1},
    [AOTC_UINT16] = {"uint16", 2},
    [AOTC_INT16] = {"int16", 2},
    [AOTC_INT32] = {"int32", 4},
    [AOTC_INT64] = {"int64", 8},
    [AOTC_BOOL] = {"bool", 1},
    [AOTC_FLOAT16] = {"float16", 2},
    [AOTC_FLOAT64] = {"float64", 8},
    [AOTC_UINT32] = {"uint32", 4},
    [AOTC_UINT64] = {"uint64", 8},
    [AOTC_COMPLEX64] = {"complex64", 8},
    [AOTC_COMPLEX128] = {"complex128", 16},
    [AOTC_BFLOAT16] = {"bfloat16", 2},
    [AOTC_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [AOTC_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [AOTC_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [AOTC_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [AOTC_UINT4] = {"uint4", 1},
    [AOTC_INT4] = {"int4", 1},
    [AOTC_FLOAT4_E2M1FN] = {"float4_e2m1fn", 1},
    [AOTC_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 1},
    [AOTC_UINT2] = {"uint2", 1},
    [AOTC_INT2] = {"int2", 1},
    [AOTC_FLOAT6_E2M3FN] = {"float6_e2m3fn", 1},
    [AOTC_FLOAT6_E3M2FN] = {"float6_e3m2fn", 1},
};

const char *aotc_type_name(int32_t dtype) {
    bool known = (uint32_t)dtype < sizeof types / sizeof *types && types[dtype].bytes;
    return known ? types[dtype].name : "unknown";
}

size_t aotc_type_alignment(int32_t dtype) {
    return types[dtype].bytes / (dtype == AOTC_COMPLEX64 || dtype == AOTC_COMPLEX128 ? 2 : 1);
}

bool aotc_tensor_bytes(const aotc_tensor *tensor, size_t *bytes) {
    uint64_t total = types[tensor->dtype].bytes;
    bool empty = false;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        int64_t size = tensor->shape[axis];
        if (size == 0)
            empty = true;
        else if (size < 0 || __builtin_mul_overflow(total, (uint64_t)size, &total) || total > LARGEST_TENSOR)
            return false;
    }
    *bytes = empty ? 0 : total;
    return true;
}
