// A code object's machine code, decoded once when it is loaded.
#pragma once

#include "isa.h"
#include "status.h"

typedef struct {
    Instruction *instructions; // in order, followed by one that faults
    size_t count;
    Isa isa;
    const u8 *image;
    u64 image_address; // on the device
} Program;

// Decodes bytes [start, start + size) of `program->image`.
Status decode_program(Program *program, u32 start, u32 size);

// The instruction that starts at this address in the code object, or NULL.
const Instruction *instruction_at(const Program *program, u64 address);
