// Machine words to instructions: operands, the scalar encodings, and the choice of encoding.
#include "decoder.h"

const Opcode *begin(Decoder *d, const Opcode *opcode, u32 size) {
    static const Opcode unknown;
    d->refused |= !opcode;
    d->out->size = d->fixed_size = size;
    return d->out->opcode = opcode ? opcode : &unknown;
}

const Opcode *begin_numbered(Decoder *d, Format format, u32 code, u32 size) {
    return begin(d, opcode_numbered(d->isa, format, code), size);
}

// Operands

Operand constant(u64 value, Type type) {
    return (Operand){.kind = CONSTANT, .type = type, .constant = value};
}

static u64 inline_float(u32 number, Type type) {
    static const f64 values[] = {0.5, -0.5, 1, -1, 2, -2, 4, -4, 0x1.45f306dc9c882p-3 /* 1 / 2 pi */};
    f64 value = values[number - FIRST_FLOAT];
    if (type == F16 || type == F16_BITS || type == F16X2)
        return BIT_CAST(u16, (f16)(f32)value);
    return type_bytes(type) == 8 ? BIT_CAST(u64, value) : BIT_CAST(u32, (f32)value);
}

static u64 literal(Decoder *d, Type type) {
    u32 word = d->words[d->fixed_size];
    d->out->size = d->fixed_size + 1;
    return type == F64 ? (u64)word << 32 : type == I64 ? (u64)(i32)word : word;
}

Operand vgpr(Decoder *d, u32 index, Type type) {
    if (type == NONE)
        return (Operand){};
    d->refused |= index + type_words(type) > VGPR_COUNT;
    return (Operand){.kind = VGPR, .type = type, .index = index};
}

Operand operand(Decoder *d, u32 number, Type type) {
    if (type == NONE)
        return (Operand){};
    if (d->isa >= RDNA3 && (number == M0 || number == NULL_REGISTER))
        number = M0 + NULL_REGISTER - number; // they changed places
    switch (number) {
    case 0 ... M0:
    case EXEC ... SGPR_COUNT - 1:
        d->refused |= number + type_words(type) > SGPR_COUNT;
        return (Operand){.kind = SGPR, .type = type, .index = number};
    case NULL_REGISTER: return constant(0, type);
    case ZERO ... LAST_POSITIVE: return constant(number - ZERO, type);
    case LAST_POSITIVE + 1 ... LAST_NEGATIVE: return constant(LAST_POSITIVE - (i64)number, type);
    case SHARED_BASE: return constant((u64)LDS_APERTURE << 32, type);
    case PRIVATE_BASE: return constant((u64)SCRATCH_APERTURE << 32, type);
    case FIRST_FLOAT ... LAST_FLOAT: return constant(inline_float(number, type), type);
    case VCCZ ... SCC: return (Operand){.kind = CONDITION, .type = type, .index = number};
    case LITERAL: return constant(literal(d, type), type);
    case FIRST_VGPR ... FIRST_VGPR + VGPR_COUNT - 1: return vgpr(d, number - FIRST_VGPR, type);
    }
    d->refused = true;
    return (Operand){};
}

void select_half(Operand *operand, bool high) {
    operand->shift = 16 * high;
    operand->width = 16;
}

void use_accumulator(const Decoder *d, Operand *operand, bool wanted) {
    operand->index += d->isa == CDNA && wanted && operand->kind == VGPR ? FIRST_AGPR : 0;
}

// Scalar encodings

static void decode_scalar(Decoder *d, Format format, u32 code) {
    const Opcode *opcode = begin_numbered(d, format, code, 1);
    if (opcode->execute == execute_vector)
        return scalar_operands(d, bits(d->words[0], 16, 7), (u32[3]){bits(d->words[0], 0, 8), bits(d->words[0], 8, 8)});
    d->out->result = operand(d, bits(d->words[0], 16, 7), opcode->result);
    for (u32 i = 0; i < (format == SOP1 ? 1 : 2); i++)
        d->out->source[i] = operand(d, bits(d->words[0], 8 * i, 8), opcode->source[i]);
}

static void decode_sopk(Decoder *d) {
    u32 word = d->words[0];
    const Opcode *opcode = begin_numbered(d, SOPK, bits(word, 23, 5), 1);
    Type type = opcode->source[1];
    d->out->result = operand(d, bits(word, 16, 7), opcode->result);
    d->out->source[0] =
        operand(d, opcode->traits & LITERAL_C ? LITERAL : bits(word, 16, 7), opcode->source[0]);
    d->out->source[1] = constant(type == I32 ? (u32)signed_bits(word, 0, 16) : bits(word, 0, 16), type);
}

static void decode_sopp(Decoder *d) {
    begin_numbered(d, SOPP, bits(d->words[0], 16, 7), 1);
    d->out->offset = signed_bits(d->words[0], 0, 16);
}

// Returns how many parts the instruction has.
static u32 decode_by_encoding(Decoder *d) {
    enum { OLD = 0x200 }; // marks the tags of gfx9
    u32 word = d->words[0], tag = bits(word, 23, 9);
    switch (tag >= 0x180 && is_gfx9(d) ? OLD + tag : tag) {
    case 0x000 ... 0x0ff: decode_short_vector(d); break;
    case 0x100 ... 0x15f: decode_scalar(d, SOP2, bits(word, 23, 7)); break;
    case 0x160 ... 0x17c: decode_sopk(d); break;
    case 0x17d: decode_scalar(d, SOP1, bits(word, 8, 8)); break;
    case 0x17e: decode_scalar(d, SOPC, bits(word, 16, 7)); break;
    case 0x17f: decode_sopp(d); break;
    case 0x190 ... 0x197: return decode_dual(d);
    case 0x198 ... 0x19f: case OLD + 0x1a7: decode_vop3p(d); break;
    case 0x1a8 ... 0x1af: case OLD + 0x1a0 ... OLD + 0x1a6: decode_vop3(d); break;
    case 0x1b0 ... 0x1b7: case OLD + 0x1b0 ... OLD + 0x1b7: decode_ds(d); break;
    case 0x1b8 ... 0x1bf: case OLD + 0x1b8 ... OLD + 0x1bf: case 0x1d8 ... 0x1dd: decode_flat(d); break;
    case 0x1c0 ... 0x1c7: case OLD + 0x1c0 ... OLD + 0x1c7: decode_mubuf(d); break;
    case 0x1e8 ... 0x1ef: case OLD + 0x180 ... OLD + 0x187: decode_smem(d); break;
    default: d->refused = true;
    }
    return 1;
}

// Whether the clamp modifier means something that the handlers implement.
static bool can_clamp(const Opcode *opcode) {
    Type type = opcode->result;
    return opcode->saturating || type == U16 || type == I16 || type == F16 || type == F32 || type == F64;
}

u32 decode(Isa isa, const u32 words[static MAX_INSTRUCTION_WORDS], Instruction parts[static MAX_PARTS]) {
    parts[0] = (Instruction){.size = 1};
    Decoder decoder = {.isa = isa, .out = parts, .words = words};
    u32 count = decode_by_encoding(&decoder);
    if (decoder.refused || (parts->clamp && !can_clamp(parts->opcode))) {
        parts[0] = (Instruction){.execute = execute_unknown, .size = parts->size};
        return 1;
    }
    for (Instruction *part = parts; part < parts + count; part++) {
        part->execute = part->execute ?: part->opcode->execute;
        if (part->opcode->execute == execute_vector || part->opcode->execute == execute_packed)
            specialize_vector(part);
    }
    return count;
}
