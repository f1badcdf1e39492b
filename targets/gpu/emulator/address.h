// Finds the bytes that a memory instruction names, and faults unless it may touch them.
#pragma once

#include "wave.h"

typedef enum { READ = 1, WRITE = 2, READ_WRITE = READ | WRITE } Access;

// Marks the descriptor of scratch memory, the only buffer that compiled C addresses through one.
enum : u32 { SCRATCH_DESCRIPTOR = 0x5c2a7c40 };

// The host's address for each active lane. The others get `spare`, which has room for any access.
void locate_lanes(Wave *wave, const Instruction *in, i32 offset, u32 size, Access access, u8 *spare,
                  u8 *pointers[LANES]);

u8 *locate_global(Wave *wave, const Instruction *in, u64 address, u32 size, Access access);
