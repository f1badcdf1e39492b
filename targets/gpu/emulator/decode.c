// Machine words to instructions: one function for each of RDNA2's encodings.
#include <pthread.h>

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
    Instruction *out;
    const u32 *words;
    u32 fixed_size; // a literal comes after this many words
    bool refused;
} Decoder;

static const Opcode *opcodes[FORMAT_COUNT][MAX_OPCODES];

static void index_opcodes(void) {
    const Opcode *tables[] = {scalar_opcodes, control_opcodes, vector_opcodes, cross_lane_opcodes,
                              access_opcodes};
    for (size_t table = 0; table < LENGTH(tables); table++)
        for (const Opcode *opcode = tables[table]; opcode->name; opcode++)
            opcodes[opcode->format][opcode->code] = opcode;
}

static const Opcode *begin(Decoder *d, Format format, u32 code, u32 size) {
    static const Opcode unknown;
    const Opcode *opcode = opcodes[format][code];
    d->refused |= !opcode;
    d->out->size = d->fixed_size = size;
    return d->out->opcode = opcode ? opcode : &unknown;
}

// Operands

static Operand constant(u64 value, Type type) {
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

static Operand vgpr(Decoder *d, u32 index, Type type) {
    if (type == NONE)
        return (Operand){};
    d->refused |= index + type_words(type) > VGPR_COUNT;
    return (Operand){.kind = VGPR, .type = type, .index = index};
}

static Operand operand(Decoder *d, u32 number, Type type) {
    if (type == NONE)
        return (Operand){};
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

static void select_half(Operand *operand, bool high) {
    operand->shift = 16 * high;
    operand->width = 16;
}

// Scalar encodings

static void decode_scalar(Decoder *d, Format format, u32 code) {
    const Opcode *opcode = begin(d, format, code, 1);
    d->out->result = operand(d, bits(d->words[0], 16, 7), opcode->result);
    for (u32 i = 0; i < 2; i++)
        d->out->source[i] = operand(d, bits(d->words[0], 8 * i, 8), opcode->source[i]);
}

static void decode_sopk(Decoder *d) {
    u32 word = d->words[0];
    const Opcode *opcode = begin(d, SOPK, bits(word, 23, 5), 1);
    Type type = opcode->source[1];
    d->out->result = operand(d, bits(word, 16, 7), opcode->result);
    d->out->source[0] =
        operand(d, opcode->traits & LITERAL_C ? LITERAL : bits(word, 16, 7), opcode->source[0]);
    d->out->source[1] = constant(type == I32 ? (u32)signed_bits(word, 0, 16) : bits(word, 0, 16), type);
}

static void decode_sopp(Decoder *d) {
    begin(d, SOPP, bits(d->words[0], 16, 7), 1);
    d->out->offset = signed_bits(d->words[0], 0, 16);
}

static void decode_smem(Decoder *d) {
    const u32 *w = d->words;
    const Opcode *opcode = begin(d, SMEM, bits(w[0], 18, 8), 2);
    if (opcode->result == NONE)
        return;
    d->out->result = operand(d, bits(w[0], 6, 7), opcode->result);
    d->out->base = operand(d, 2 * bits(w[0], 0, 6), U64);
    d->out->source[0] = operand(d, bits(w[1], 25, 7), U32);
    d->out->offset = signed_bits(w[1], 0, 21);
    d->refused |= d->out->result.kind != SGPR;
}

// Vector encodings

// Fills in the operands that every vector encoding has, with VCC for any lane masks.
static void vector_operands(Decoder *d, u32 destination, const u32 sources[3]) {
    Instruction *out = d->out;
    const Opcode *opcode = out->opcode;
    Traits traits = opcode->traits;
    out->result = (traits & SCALAR_RESULT ? operand : vgpr)(d, destination, opcode->result);
    if (type_bytes(opcode->result) == 2) {
        select_half(&out->result, traits & HIGH_HALF);
        out->result.fill = FILL_PRESERVE;
    }
    u32 numbers[] = {sources[0], sources[1], sources[2]};
    if (traits & ACCUMULATES)
        numbers[2] = FIRST_VGPR + destination;
    if (traits & LITERAL_B)
        numbers[2] = numbers[1], numbers[1] = LITERAL;
    if (traits & LITERAL_C)
        numbers[2] = LITERAL;
    for (u32 i = 0; i < 3; i++) {
        out->source[i] = operand(d, numbers[i], opcode->source[i]);
        out->source[i].high_shift = 16;
    }
    if (opcode->relations)
        out->source[2] = constant(opcode->relations, U32);
    if (traits & READS_MASK)
        out->mask_in = operand(d, VCC, U32);
    if (traits & WRITES_MASK)
        out->mask_out = operand(d, traits & WRITES_EXEC ? EXEC : VCC, U32);
}

static void sdwa_field(Decoder *d, Operand *operand, u32 select, Fill fill) {
    enum { WORD_0 = 4, DWORD = 6 };
    d->refused |= select > DWORD || fill > FILL_PRESERVE || type_bytes(operand->type) > 4;
    operand->width = select < WORD_0 ? 8 : select < DWORD ? 16 : 0;
    operand->shift = operand->width * (select % 4);
    operand->fill = fill;
}

static void decode_sdwa(Decoder *d, u32 destination, u32 second) {
    Instruction *out = d->out;
    u32 word = d->words[1];
    u32 sources[3] = {bits(word, 0, 8) + (bits(word, 23, 1) ? 0 : FIRST_VGPR),
                      second + (bits(word, 31, 1) ? 0 : FIRST_VGPR)};
    vector_operands(d, destination, sources);
    for (u32 i = 0; i < 2 && out->source[i].kind != ABSENT; i++) {
        u32 modifiers = bits(word, 16 + 8 * i, 8);
        sdwa_field(d, &out->source[i], bits(modifiers, 0, 3), bits(modifiers, 3, 1));
        out->source[i].neg = bits(modifiers, 4, 1);
        out->source[i].abs = bits(modifiers, 5, 1);
    }
    if (out->result.kind != ABSENT) {
        sdwa_field(d, &out->result, bits(word, 8, 3), bits(word, 11, 2));
        out->clamp = bits(word, 13, 1);
        d->refused |= bits(word, 14, 2) != 0; // output scaling
    } else if (bits(word, 15, 1) && !(out->opcode->traits & WRITES_EXEC)) {
        out->mask_out = operand(d, bits(word, 8, 7), U32);
    }
}

static void decode_dpp(Decoder *d, u32 destination, u32 first, u32 second) {
    Instruction *out = d->out;
    u32 word = d->words[1];
    vector_operands(d, destination, (u32[3]){FIRST_VGPR + bits(word, 0, 8), FIRST_VGPR + second});
    d->refused |= type_words(out->source[0].type) != 1 || out->opcode->execute != execute_vector;
    if (first != DPP16_WORD) {
        out->dpp = (Dpp){DPP8, first == DPP8_INACTIVE_WORD, true, bits(word, 8, 24), ALL_LANES};
        return;
    }
    out->dpp = (Dpp){DPP16, bits(word, 18, 1), bits(word, 19, 1), bits(word, 8, 9), 0};
    d->refused |= !dpp_is_valid(out->dpp.control);
    for (u32 lane = 0; lane < LANES; lane++) {
        Mask bank = bits(word, 24 + lane / 4 % 4, 1), row = bits(word, 28 + lane / 16, 1);
        out->dpp.enabled |= (bank & row) << lane;
    }
    for (u32 i = 0; i < 2; i++) {
        out->source[i].neg = bits(word, 20 + 2 * i, 1);
        out->source[i].abs = bits(word, 21 + 2 * i, 1);
    }
}

// VOP1, VOP2 and VOPC, each of which may have a second word in place of its first source.
static void decode_short_vector(Decoder *d) {
    enum { VOPC_TAG = 0x3e, VOP1_TAG = 0x3f };
    u32 word = d->words[0], tag = bits(word, 25, 6);
    u32 first = bits(word, 0, 9), second = bits(word, 9, 8), destination = bits(word, 17, 8);
    u32 code = tag == VOPC_TAG ? destination : tag == VOP1_TAG ? VOP1_BASE + second : VOP2_BASE + tag;
    bool dpp = first == DPP16_WORD || first == DPP8_WORD || first == DPP8_INACTIVE_WORD;
    begin(d, VOP3, code, dpp || first == SDWA_WORD ? 2 : 1);
    if (dpp)
        decode_dpp(d, destination, first, second);
    else if (first == SDWA_WORD)
        decode_sdwa(d, destination, second);
    else
        vector_operands(d, destination, (u32[3]){first, FIRST_VGPR + second});
}

static void decode_vop3(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin(d, VOP3, bits(w[0], 16, 10), 2);
    u32 sources[] = {bits(w[1], 0, 9), bits(w[1], 9, 9), bits(w[1], 18, 9)};
    u32 abs = bits(w[0], 8, 3), op_sel = bits(w[0], 11, 4);
    vector_operands(d, bits(w[0], 0, 8), sources);
    if (opcode->traits & READS_MASK && opcode->source[2] == NONE)
        out->mask_in = operand(d, sources[2], U32);
    if (opcode->traits & WRITES_MASK && opcode->result != NONE) {
        out->mask_out = operand(d, bits(w[0], 8, 7), U32);
        abs = op_sel = 0;
    } else if (opcode->traits & WRITES_MASK && !(opcode->traits & WRITES_EXEC)) {
        out->mask_out = operand(d, bits(w[0], 0, 8), U32);
    }
    if (opcode->traits & PERMUTES)
        out->dpp = (Dpp){.fetch_inactive = bits(op_sel, 0, 1), .zero_invalid = bits(op_sel, 1, 1)};
    for (u32 i = 0; i < 3; i++) {
        out->source[i].abs = bits(abs, i, 1);
        out->source[i].neg = bits(w[1], 29 + i, 1);
        if (type_bytes(opcode->source[i]) == 2)
            select_half(&out->source[i], bits(op_sel, i, 1));
    }
    if (type_bytes(opcode->result) == 2)
        select_half(&out->result, bits(op_sel, 3, 1));
    out->clamp = bits(w[0], 15, 1);
    // Output scaling has no effect in IEEE mode, so code that asks for it is wrong.
    d->refused |= bits(w[1], 27, 2) != 0 || (opcode->traits & (LITERAL_B | LITERAL_C));
}

static void decode_vop3p(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin(d, VOP3P, bits(w[0], 16, 7), 2);
    u32 sources[] = {bits(w[1], 0, 9), bits(w[1], 9, 9), bits(w[1], 18, 9)};
    u32 op_sel_hi = bits(w[1], 27, 2) | bits(w[0], 14, 1) << 2;
    vector_operands(d, bits(w[0], 0, 8), sources);
    for (u32 i = 0; i < 3; i++) {
        Operand *source = &out->source[i];
        if (opcode->traits & MIXED) {
            *source = operand(d, sources[i], bits(op_sel_hi, i, 1) ? F16 : F32);
            source->abs = bits(w[0], 8 + i, 1);
        } else {
            source->high_shift = 16 * bits(op_sel_hi, i, 1);
            source->high_neg = bits(w[0], 8 + i, 1);
        }
        source->neg = bits(w[1], 29 + i, 1);
        if (type_bytes(source->type) == 2)
            select_half(source, bits(w[0], 11 + i, 1));
        else if (source->type == F16X2 || source->type == I16X2)
            source->shift = 16 * bits(w[0], 11 + i, 1);
    }
    out->clamp = bits(w[0], 15, 1);
}

// Memory encodings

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

static void decode_ds(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin(d, DS, bits(w[0], 18, 8), 2);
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
    d->refused |= bits(w[0], 17, 1); // the global data share
}

static void decode_flat(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    u32 segment = bits(w[0], 14, 2), base = bits(w[1], 16, 7), data = bits(w[1], 8, 8);
    Format format = segment == 0 ? FLAT : segment == 1 ? SCRATCH : GLOBAL;
    const Opcode *opcode = begin(d, format, bits(w[0], 18, 7), 2);
    bool has_base = format != FLAT && base != NULL_REGISTER && base != EXEC + 1;
    Type address = format == SCRATCH ? (base == NULL_REGISTER ? U32 : NONE) : has_base ? U32 : U64;
    bool returns = !opcode->atomic || bits(w[0], 16, 1);
    load_destination(d, bits(w[1], 24, 8), returns ? opcode->result : NONE);
    out->source[0] = vgpr(d, bits(w[1], 0, 8), address);
    out->source[1] = vgpr(d, data, opcode->source[1]);
    out->source[2] = vgpr(d, data + type_words(opcode->source[1]), opcode->source[2]);
    if (has_base)
        out->base = operand(d, base, format == SCRATCH ? U32 : U64);
    out->offset = format == FLAT ? (i32)bits(w[0], 0, 11) : signed_bits(w[0], 0, 12);
    d->refused |= segment == 3 || bits(w[0], 13, 1); // a load straight into LDS
}

static void decode_mubuf(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin(d, MUBUF, bits(w[0], 18, 8), 2);
    if (opcode->result == NONE && opcode->source[1] == NONE)
        return;
    load_destination(d, bits(w[1], 8, 8), opcode->result);
    out->source[0] = vgpr(d, bits(w[1], 0, 8), bits(w[0], 12, 1) ? U32 : NONE);
    out->source[1] = vgpr(d, bits(w[1], 8, 8), opcode->source[1]);
    out->source[2] = operand(d, 4 * bits(w[1], 16, 5), B128); // the buffer's descriptor
    out->base = operand(d, bits(w[1], 24, 8), U32);
    out->offset = bits(w[0], 0, 12);
    d->refused |= bits(w[0], 13, 1) || bits(w[0], 16, 1); // an index; a load straight into LDS
    d->refused |= out->source[2].kind != SGPR;
}

static void decode_by_encoding(Decoder *d) {
    u32 word = d->words[0];
    switch (bits(word, 23, 9)) {
    case 0x000 ... 0x0ff: decode_short_vector(d); break;
    case 0x100 ... 0x15f: decode_scalar(d, SOP2, bits(word, 23, 7)); break;
    case 0x160 ... 0x17c: decode_sopk(d); break;
    case 0x17d: decode_scalar(d, SOP1, bits(word, 8, 8)); break;
    case 0x17e: decode_scalar(d, SOPC, bits(word, 16, 7)); break;
    case 0x17f: decode_sopp(d); break;
    case 0x198 ... 0x19f: decode_vop3p(d); break;
    case 0x1a8 ... 0x1af: decode_vop3(d); break;
    case 0x1b0 ... 0x1b7: decode_ds(d); break;
    case 0x1b8 ... 0x1bf: decode_flat(d); break;
    case 0x1c0 ... 0x1c7: decode_mubuf(d); break;
    case 0x1e8 ... 0x1ef: decode_smem(d); break;
    default: d->refused = true;
    }
}

// Whether the clamp modifier means something that the handlers implement.
static bool can_clamp(const Opcode *opcode) {
    Type type = opcode->result;
    return opcode->saturating || type == U16 || type == I16 || type == F16 || type == F32 || type == F64;
}

Instruction decode(const u32 words[static MAX_INSTRUCTION_WORDS]) {
    static pthread_once_t indexed = PTHREAD_ONCE_INIT;
    pthread_once(&indexed, index_opcodes);

    Instruction instruction = {.size = 1};
    Decoder decoder = {.out = &instruction, .words = words};
    decode_by_encoding(&decoder);
    if (decoder.refused || (instruction.clamp && !can_clamp(instruction.opcode)))
        return (Instruction){.execute = execute_unknown, .size = instruction.size};
    instruction.execute = instruction.opcode->execute;
    if (instruction.execute == execute_vector || instruction.execute == execute_packed)
        specialize_vector(&instruction);
    return instruction;
}
