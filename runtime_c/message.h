/* Each thread's last failure, in words: a first line for the cause, and indented ones for the remedy. */
#ifndef AOTC_MESSAGE_H
#define AOTC_MESSAGE_H

#include "types.h"

enum { AOTC_MESSAGE_BYTES = 2048 };

const char *aotc_message(void);

/* As snprintf does, but with only %s, %.*s, %c, %d, %u, %zu, %lld and %llu, as have the functions below. The C
   libraries of Windows share no snprintf that one archive could call. */
__attribute__((format(printf, 3, 4))) void aotc_format(char *buffer, size_t size, const char *format, ...);

/* Starts a new message, and returns `status`. */
__attribute__((format(printf, 2, 3))) aotc_status aotc_fail(aotc_status status, const char *format, ...);

/* Continues it. */
__attribute__((format(printf, 1, 2))) void aotc_append(const char *format, ...);

/* Continues it with a shape, such as "batch x 3x224x224". Without `names`, every size is a number. */
void aotc_append_shape(int32_t rank, const int64_t *shape, const char *const *names);

aotc_status aotc_out_of_memory(uint64_t bytes);
aotc_status aotc_no_thread(const char *why);

#endif
