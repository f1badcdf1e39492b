/* What system_posix.c needs to be told by the file of each system that uses it. */
#ifndef AOTC_SYSTEM_POSIX_H
#define AOTC_SYSTEM_POSIX_H

#include "system.h"

/* `file` is the library or program that holds this runtime. */
void aotc_posix_loaded(const char *file);
void aotc_posix_forked(void); /* in the child */
void aotc_posix_unloading(void);

#endif
