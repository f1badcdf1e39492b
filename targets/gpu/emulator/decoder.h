// What the parts of the decoder share. The generations' encodings differ in where fields lie, more than in
// which there are, so one function serves each kind of instruction.
#pragma once

#include "isa.h"

// Operand numbers that only the encodings know.
enum {
    ZERO = 128, LAST_POSITIVE = 192, LAST_NEGATIVE = 208,
    DPP8_WORD = 233, DPP8_INACTIVE_WORD = 234,
    SHARED_BASE = 235, PRIVATE_BASE = 237,
    FIRST_FLOAT = 240, LAST_FLOAT = 248,
    SDWA_WORD = 249, DPP16_WORD = 250, LITERAL = 255, FIRST_VGPR = 256,
};

typedef struct {
    Isa isa;
    Instruction *out;
    const u32 *words;
    u32 fixed_size; // a literal comes after this many words
    bool refused;
} Decoder;

INLINE bool is_gfx9(const Decoder *d) { return d->isa < RDNA2; }

// Sets the instruction's opcode and its size without any literal.
const Opcode *begin(Decoder *d, const Opcode *opcode, u32 size);
const Opcode *begin_numbered(Decoder *d, Format format, u32 code, u32 size);

Operand constant(u64 value, Type type);
Operand vgpr(Decoder *d, u32 index, Type type);
Operand operand(Decoder *d, u32 number, Type type);
void select_half(Operand *operand, bool high);
// CDNA has a bit that moves an operand from the vector registers to the accumulators.
void use_accumulator(const Decoder *d, Operand *operand, bool wanted);

// Fills in the operands that every vector encoding has, with VCC for any lane masks.
void vector_operands(Decoder *d, u32 destination, const u32 sources[3]);
// The same, for a vector opcode's arithmetic on scalar registers.
void scalar_operands(Decoder *d, u32 destination, const u32 sources[3]);

void decode_short_vector(Decoder *d), decode_vop3(Decoder *d), decode_vop3p(Decoder *d);
u32 decode_dual(Decoder *d);
void decode_smem(Decoder *d), decode_ds(Decoder *d), decode_flat(Decoder *d), decode_mubuf(Decoder *d);
