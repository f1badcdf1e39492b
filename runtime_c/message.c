#include "message.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[AOTC_MESSAGE_BYTES];

const char *aotc_message(void) { return last_message; }

aotc_status aotc_fail(aotc_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(last_message, sizeof last_message, format, values);
    va_end(values);
    return status;
}

void aotc_append(const char *format, ...) {
    size_t used = strlen(last_message);
    va_list values;
    va_start(values, format);
    vsnprintf(last_message + used, sizeof last_message - used, format, values);
    va_end(values);
}

void aotc_append_shape(int32_t rank, const int64_t *shape, const char *const *names) {
    if (rank == 0) aotc_append("()");
    bool after_word = false;
    for (int32_t axis = 0; axis < rank; axis++) {
        bool word = names && shape[axis] < 0;
        if (axis) aotc_append(word || after_word ? " x " : "x");
        if (word)
            aotc_append("%s", names[axis] ? names[axis] : "?");
        else
            aotc_append("%lld", (long long)shape[axis]);
        after_word = word;
    }
}

aotc_status aotc_out_of_memory(uint64_t bytes) {
    return aotc_fail(AOTC_OUT_OF_MEMORY, "out of memory: %llu bytes could not be allocated",
                     (unsigned long long)bytes);
}
