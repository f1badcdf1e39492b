/* All that the runtime asks of the processor itself. */
#ifndef AOTC_PROCESSOR_H
#define AOTC_PROCESSOR_H

#include "model.h"

/* Fails, naming what is missing, unless this processor has all the features that a program uses. */
aotc_status aotc_check_features(const aotc_program *program);

/* Kernels compute in IEEE's default mode: to nearest, with subnormals and no traps. This enters it, and
   returns the mode to go back to. */
uint64_t aotc_enter_float_mode(void);
void aotc_leave_float_mode(uint64_t before);

/* A moment's rest in a loop that waits for another thread. */
void aotc_pause(void);

#endif
