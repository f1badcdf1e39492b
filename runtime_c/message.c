#include "message.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include "system.h"

typedef struct {
    char *next, *last; /* `last` is kept for the terminator */
} writer;

static void write_text(writer *out, const char *text, size_t most) {
    for (; most && *text && out->next < out->last; most--) *out->next++ = *text++;
}

static void write_number(writer *out, uint64_t bits, bool is_signed) {
    bool is_negative = is_signed && (int64_t)bits < 0;
    uint64_t rest = is_negative ? -bits : bits;
    char digits[22] = {0}, *first = &digits[21];
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (is_negative) *--first = '-';
    write_text(out, first, SIZE_MAX);
}

static void write_formatted(char *buffer, size_t size, const char *format, va_list values) {
    writer out = {buffer, buffer + size - 1};
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            write_text(&out, format, 1);
            continue;
        }
        size_t most = SIZE_MAX;
        bool is_wide = false;
        if (*format == '.') most = (size_t)va_arg(values, int), format += 2;
        for (; *format == 'l' || *format == 'z'; format++) is_wide = true;
        if (*format == 's')
            write_text(&out, va_arg(values, const char *), most);
        else if (*format == 'c')
            write_text(&out, &(char){(char)va_arg(values, int)}, 1);
        else if (is_wide)
            write_number(&out, va_arg(values, uint64_t), *format == 'd');
        else if (*format == 'd')
            write_number(&out, (uint64_t)va_arg(values, int), true);
        else
            write_number(&out, va_arg(values, unsigned), false);
    }
    *out.next = '\0';
}

void aotc_format(char *buffer, size_t size, const char *format, ...) {
    va_list values;
    va_start(values, format);
    write_formatted(buffer, size, format, values);
    va_end(values);
}

static atomic_bool some_message_was_lost;

const char *aotc_message(void) {
    const char *message = aotc_message_buffer(false);
    return message ? message : some_message_was_lost ? "out of memory" : "";
}

aotc_status aotc_fail(aotc_status status, const char *format, ...) {
    char *message = aotc_message_buffer(true);
    va_list values;
    va_start(values, format);
    if (message)
        write_formatted(message, AOTC_MESSAGE_BYTES, format, values);
    else
        some_message_was_lost = true;
    va_end(values);
    return status;
}

void aotc_append(const char *format, ...) {
    char *message = aotc_message_buffer(false);
    if (!message) return;
    size_t used = strlen(message);
    va_list values;
    va_start(values, format);
    write_formatted(message + used, AOTC_MESSAGE_BYTES - used, format, values);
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

aotc_status aotc_no_thread(const char *why) {
    return aotc_fail(AOTC_SYSTEM_ERROR, "a thread could not be started: %s\n  Ask for fewer threads.", why);
}
