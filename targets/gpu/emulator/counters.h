// Counts what a launch does, for a thread that has asked to observe its launches.
#pragma once

#include "address.h"

// All are sums over the launch's waves. targets/gpu/profile.py has the same fields.
typedef struct {
    u64 alu_instructions, lds_instructions, memory_instructions; // the vector ones
    u64 scalar_instructions, barriers;
    u64 issue_cycles;
    u64 lds_cycles, lds_conflict_cycles; // the first includes the second
    u64 bytes_loaded, bytes_stored;      // by active lanes, and by scalar loads
    u64 sector_bytes;                    // of the 32-byte sectors that each vector instruction touched
    u64 distinct_bytes;                  // of the 128-byte lines that the launch touched at all
    u64 matrix_instructions;             // among the ALU's
    u64 round_trips;                     // waits for a load that started after the last such wait
} Counts;

typedef void Observer(const char *kernel, u64 workgroups, u32 workgroup_size, u32 registers, u32 lds_bytes,
                      u32 scratch_bytes, const Counts *counts);

// One host thread's share of a launch's counts.
typedef struct Counter {
    Counts counts;
    u64 *lines_seen; // a bit for each line, which the threads share
} Counter;

enum { LINES_SEEN_WORDS = 1 << 21 }; // 16 GiB of lines

void count_instruction(Wave *wave, const Instruction *in);
void count_lanes(Wave *wave, const Instruction *in, u8 *const pointers[LANES], u32 size, Access access);
void add_counts(Counts *total, const Counts *part);
