// The encodings of loads, stores and atomics.
#include "decoder.h"

void decode_smem(Decoder *d) {
    const u32 *w = d->words;
    const Opcode *opcode = begin_numbered(d, SMEM, d->isa == RDNA4 ? bits(w[0], 13, 6) : bits(w[0], 18, 8), 2);
    if (opcode->result == NONE)
        return;
    bool has_register = !is_gfx9(d) || bits(w[0], 14, 1), has_number = !is_gfx9(d) || bits(w[0], 17, 1);
    d->out->result = operand(d, bits(w[0], 6, 7), opcode->result);
    d->out->base = operand(d, 2 * bits(w[0], 0, 6), U64);
    if (has_register || !has_number)
        d->out->source[0] = operand(d, bits(w[1], has_register ? 25 : 0, 7), U32);
    d->out->offset = has_number ? signed_bits(w[1], 0, d->isa == RDNA4 ? 24 : 21) : 0;
    d->refused |= d->out->result.kind != SGPR;
}

static void load_destination(Decoder *d, u32 index, Type type) {
    Traits traits = d->out->opcode->traits;
    if (traits & TWO_OFFSETS && type != NONE)
        type = type == U32 ? U64 : B128;
    d->out->result = vgpr(d, index, type_bytes(type) < 4 && type != NONE ? U32 : type);
    if (traits & KEEPS_HALF) {
        select_half(&d->out->result, traits & HIGH_HALF);
        d->out->result.fill = FILL_PRESERVE;
    }
}

static void move_data_to_accumulators(Decoder *d, bool wanted) {
    use_accumulator(d, &d->out->result, wanted);
    use_accumulator(d, &d->out->source[1], wanted);
    use_accumulator(d, &d->out->source[2], wanted);
}

void decode_ds(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin_numbered(d, DS, bits(w[0], is_gfx9(d) ? 17 : 18, 8), 2);
    load_destination(d, bits(w[1], 24, 8), opcode->result);
    // A compare-and-store names what it expects first, unlike its global counterpart.
    bool swapped = opcode->atomic && opcode->source[2] != NONE;
    out->source[0] = vgpr(d, bits(w[1], 0, 8), opcode->source[0]);
    out->source[1] = vgpr(d, bits(w[1], swapped ? 16 : 8, 8), opcode->source[1]);
    out->source[2] = vgpr(d, bits(w[1], swapped ? 8 : 16, 8), opcode->source[2]);
    out->offset = bits(w[0], 0, 16);
    if (opcode->traits & TWO_OFFSETS) {
        u32 unit = type_bytes(opcode->result != NONE ? opcode->result : opcode->source[1]);
        unit *= opcode->traits & STRIDE_64 ? 64 : 1;
        out->offset = unit * bits(w[0], 0, 8);
        out->second_offset = unit * bits(w[0], 8, 8);
    }
    move_data_to_accumulators(d, bits(w[0], 25, 1));
    d->refused |= bits(w[0], is_gfx9(d) ? 16 : 17, 1); // the global data share
}

// Where the generations keep the fields of a flat, global or scratch access.
typedef struct {
    u32 size, segment, code, base, address, data, result;
    i32 offset;
    bool returns, to_lds, has_address;
} FlatFields;

static FlatFields flat_fields(const Decoder *d) {
    const u32 *w = d->words;
    if (d->isa == RDNA4)
        return (FlatFields){3, bits(w[0], 24, 2), bits(w[0], 14, 8), bits(w[0], 0, 7), bits(w[2], 0, 8),
                            bits(w[1], 23, 8), bits(w[1], 0, 8), signed_bits(w[2], 8, 24),
                            .returns = bits(w[1], 20, 1), .has_address = bits(w[1], 17, 1)};
    bool is_rdna3 = d->isa == RDNA3;
    FlatFields f = {2, bits(w[0], is_rdna3 ? 16 : 14, 2), bits(w[0], 18, 7), bits(w[1], 16, 7),
                    bits(w[1], 0, 8), bits(w[1], 8, 8), bits(w[1], 24, 8),
                    .returns = bits(w[0], is_rdna3 ? 14 : 16, 1)};
    u32 width = d->isa == RDNA2 ? 12 : 13;
    f.offset = f.segment == 0 ? (i32)bits(w[0], 0, width - 1) : signed_bits(w[0], 0, width);
    f.to_lds = (d->isa == GCN || d->isa == RDNA2) && bits(w[0], 13, 1);
    f.has_address = is_rdna3          ? bits(w[1], 23, 1)
                    : d->isa == RDNA2 ? f.base == NULL_REGISTER
                    : d->isa == CDNA  ? bits(w[0], 13, 1)
                                      : f.base == EXEC + 1;
    return f;
}

void decode_flat(Decoder *d) {
    Instruction *out = d->out;
    FlatFields f = flat_fields(d);
    Format format = f.segment == 0 ? FLAT : f.segment == 1 ? SCRATCH : GLOBAL;
    const Opcode *opcode = begin_numbered(d, format, f.code, f.size);
    bool has_base = format != FLAT && f.base != (d->isa >= RDNA3 ? M0 : NULL_REGISTER) && f.base != EXEC + 1;
    Type address = format == SCRATCH ? (f.has_address ? U32 : NONE) : has_base ? U32 : U64;
    load_destination(d, f.result, !opcode->atomic || f.returns ? opcode->result : NONE);
    out->source[0] = vgpr(d, f.address, address);
    out->source[1] = vgpr(d, f.data, opcode->source[1]);
    out->source[2] = vgpr(d, f.data + type_words(opcode->source[1]), opcode->source[2]);
    if (has_base)
        out->base = operand(d, f.base, format == SCRATCH ? U32 : U64);
    out->offset = f.offset;
    move_data_to_accumulators(d, bits(d->words[1], 23, 1));
    d->refused |= f.segment == 3 || f.to_lds || (d->isa == RDNA4) != (bits(d->words[0], 29, 1) == 1);
}

void decode_mubuf(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin_numbered(d, MUBUF, bits(w[0], 18, 8), 2);
    d->refused |= d->isa >= RDNA3; // whose scratch memory has instructions of its own
    if (opcode->result == NONE && opcode->source[1] == NONE)
        return;
    load_destination(d, bits(w[1], 8, 8), opcode->result);
    out->source[0] = vgpr(d, bits(w[1], 0, 8), bits(w[0], 12, 1) ? U32 : NONE);
    out->source[1] = vgpr(d, bits(w[1], 8, 8), opcode->source[1]);
    move_data_to_accumulators(d, bits(w[1], 23, 1));
    out->source[2] = operand(d, 4 * bits(w[1], 16, 5), B128); // the buffer's descriptor
    out->base = operand(d, bits(w[1], 24, 8), U32);
    out->offset = bits(w[0], 0, 12);
    d->refused |= bits(w[0], 13, 1) || bits(w[0], 16, 1); // an index; a load straight into LDS
    d->refused |= out->source[2].kind != SGPR;
}
