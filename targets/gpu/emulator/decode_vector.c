// The encodings of the vector ALU.
#include "decoder.h"

void vector_operands(Decoder *d, u32 destination, const u32 sources[3]) {
    Instruction *out = d->out;
    const Opcode *opcode = out->opcode;
    Traits traits = opcode->traits;
    bool is_scalar = traits & SCALAR_RESULT || out->execute == execute_on_scalars;
    out->result = (is_scalar ? operand : vgpr)(d, destination, opcode->result);
    if (type_bytes(opcode->result) == 2) {
        select_half(&out->result, traits & HIGH_HALF);
        out->result.fill = FILL_PRESERVE;
    }
    u32 numbers[] = {sources[0], sources[1], sources[2]};
    if (traits & ACCUMULATES)
        numbers[2] = (is_scalar ? 0 : FIRST_VGPR) + destination;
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
        out->mask_in = operand(d, VCC, MASK_TYPE);
    if (traits & WRITES_MASK)
        out->mask_out = operand(d, traits & WRITES_EXEC ? EXEC : VCC, MASK_TYPE);
}

void scalar_operands(Decoder *d, u32 destination, const u32 sources[3]) {
    d->out->execute = execute_on_scalars;
    vector_operands(d, destination, sources);
    d->out->mask_out = (Operand){};
}

// On gfx9 the older 16-bit opcodes clear the other half of their destination.
static void clear_high_half(Decoder *d, u32 code) {
    enum { FIRST_NEWER = 0x1f0 };
    if (is_gfx9(d) && code < FIRST_NEWER && type_bytes(d->out->result.type) == 2)
        d->out->result.fill = FILL_ZERO;
}

// From RDNA3 on, the short encodings name the high half of a register as the one 128 above it.
static void split_registers(Decoder *d) {
    Instruction *out = d->out;
    Operand *operands[] = {&out->result, &out->source[0], &out->source[1], &out->source[2]};
    for (u32 i = 0; d->isa >= RDNA3 && !(out->opcode->traits & PACKED) && i < LENGTH(operands); i++) {
        if (operands[i]->kind == VGPR && type_bytes(operands[i]->type) == 2) {
            select_half(operands[i], operands[i]->index >= 128);
            operands[i]->index %= 128;
        }
    }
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
        out->mask_out = operand(d, bits(word, 8, 7), MASK_TYPE);
    }
}

static bool means_dpp(u32 first) {
    return first == DPP16_WORD || first == DPP8_WORD || first == DPP8_INACTIVE_WORD;
}

// The last word has the first source's register, and says which lane's it is.
static void decode_dpp(Decoder *d, u32 first) {
    Instruction *out = d->out;
    u32 word = d->words[d->fixed_size - 1];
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
    for (u32 i = 0; i < 2 && d->fixed_size == 2; i++) {
        out->source[i].neg = bits(word, 20 + 2 * i, 1);
        out->source[i].abs = bits(word, 21 + 2 * i, 1);
    }
}

// VOP1, VOP2 and VOPC, each of which may have a second word in place of its first source.
void decode_short_vector(Decoder *d) {
    enum { VOPC_TAG = 0x3e, VOP1_TAG = 0x3f };
    u32 word = d->words[0], tag = bits(word, 25, 6);
    u32 first = bits(word, 0, 9), second = bits(word, 9, 8), destination = bits(word, 17, 8);
    u32 vop1_base = is_gfx9(d) ? VOP1_BASE - 64 : VOP1_BASE;
    u32 code = tag == VOPC_TAG ? destination : tag == VOP1_TAG ? vop1_base + second : VOP2_BASE + tag;
    bool is_dpp = means_dpp(first), is_sdwa = first == SDWA_WORD && d->isa < RDNA3;
    const Opcode *opcode = begin_numbered(d, VOP3, code, is_dpp || is_sdwa ? 2 : 1);
    if (is_sdwa)
        return decode_sdwa(d, destination, second);
    u32 sources[3] = {is_dpp ? FIRST_VGPR + bits(d->words[1], 0, 8) : first, FIRST_VGPR + second};
    vector_operands(d, destination, sources);
    if (is_dpp)
        decode_dpp(d, first);
    clear_high_half(d, code);
    split_registers(d);
    bool moves_accumulators = opcode == opcode_named("v_accvgpr_mov");
    use_accumulator(d, &d->out->result, moves_accumulators);
    use_accumulator(d, &d->out->source[0], moves_accumulators);
}

void decode_vop3(Decoder *d) {
    enum { FIRST_ON_SCALARS = 640, LAST_ON_SCALARS = 649 };
    Instruction *out = d->out;
    const u32 *w = d->words;
    u32 code = bits(w[0], 16, 10), first = bits(w[1], 0, 9);
    bool is_dpp = d->isa >= RDNA3 && means_dpp(first);
    const Opcode *opcode = begin_numbered(d, VOP3, code, is_dpp ? 3 : 2);
    u32 sources[] = {is_dpp ? FIRST_VGPR + bits(w[2], 0, 8) : first, bits(w[1], 9, 9), bits(w[1], 18, 9)};
    u32 abs = bits(w[0], 8, 3), op_sel = bits(w[0], 11, 4);
    bool on_scalars = d->isa == RDNA4 && code >= FIRST_ON_SCALARS && code <= LAST_ON_SCALARS;
    (on_scalars ? scalar_operands : vector_operands)(d, bits(w[0], 0, 8), sources);
    if (is_dpp)
        decode_dpp(d, first);
    if (opcode->traits & ACCUMULATES)
        op_sel |= op_sel >> 1 & 4;
    if (opcode->traits & READS_MASK && opcode->source[2] == NONE)
        out->mask_in = operand(d, sources[2], MASK_TYPE);
    if (opcode->traits & WRITES_MASK && opcode->result != NONE) {
        out->mask_out = operand(d, bits(w[0], 8, 7), MASK_TYPE);
        abs = op_sel = 0;
    } else if (opcode->traits & WRITES_MASK && !(opcode->traits & WRITES_EXEC)) {
        out->mask_out = operand(d, bits(w[0], 0, 8), MASK_TYPE);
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
    clear_high_half(d, code);
    // Output scaling has no effect in IEEE mode, so code that asks for it is wrong.
    d->refused |= bits(w[1], 27, 2) != 0 || (opcode->traits & (LITERAL_B | LITERAL_C));
}

static void decode_matrix(Decoder *d, const u32 sources[3]) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    for (u32 i = 0; i < 2; i++) {
        out->source[i] = operand(d, sources[i], d->isa == RDNA4 ? B128 : out->opcode->source[i]);
        use_accumulator(d, &out->source[i], bits(w[1], 27 + i, 1));
    }
    use_accumulator(d, &out->result, bits(w[0], 15, 1));
    use_accumulator(d, &out->source[2], bits(w[0], 15, 1));
    d->refused |= bits(w[0], 8, 6) || bits(w[1], 29, 3); // broadcasts and negations
}

void decode_vop3p(Decoder *d) {
    Instruction *out = d->out;
    const u32 *w = d->words;
    const Opcode *opcode = begin_numbered(d, VOP3P, bits(w[0], 16, 7), 2);
    u32 sources[] = {bits(w[1], 0, 9), bits(w[1], 9, 9), bits(w[1], 18, 9)};
    u32 op_sel_hi = bits(w[1], 27, 2) | bits(w[0], 14, 1) << 2;
    if (opcode->traits & MATRIX) {
        out->result = vgpr(d, bits(w[0], 0, 8), opcode->result);
        out->source[2] = operand(d, sources[2], opcode->source[2]);
        return decode_matrix(d, sources);
    }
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
        else if (source->type == F16X2 || source->type == I16X2 || opcode->traits & TWO_WORDS)
            source->shift = 16 * bits(w[0], 11 + i, 1);
        if (opcode->traits & TWO_WORDS && source->type != NONE)
            source->type = U64;
    }
    out->clamp = bits(w[0], 15, 1);
    if (opcode->traits & TWO_WORDS) {
        out->result.type = U64;
        d->refused |= out->clamp;
    }
    if (opcode == opcode_named("v_dot4_i32_iu8")) { // where the bits that negate say which sources have a sign
        d->refused |= !out->source[0].neg || !out->source[1].neg;
        out->source[0].neg = out->source[1].neg = false;
    }
    use_accumulator(d, &out->result, opcode == opcode_named("v_accvgpr_write"));
    use_accumulator(d, &out->source[0], opcode == opcode_named("v_accvgpr_read"));
}

static bool reads_result_of(const Instruction *reader, const Instruction *writer) {
    for (const Operand *source = reader->source; source < reader->source + 3; source++)
        if (source->kind == VGPR && source->index == writer->result.index)
            return true;
    return false;
}

// Two operations, both of which read before either writes.
u32 decode_dual(Decoder *d) {
    static const char *const names[32] = {
        "v_fmac_f32",    "v_fmaak_f32",  "v_fmamk_f32",      "v_mul_f32",       "v_add_f32",
        "v_sub_f32",     "v_subrev_f32", "v_mul_legacy_f32", "v_mov_b32",       "v_cndmask_b32",
        "v_max_f32",     "v_min_f32",    "v_dot2c_f32_f16",  [16] = "v_add_nc_u32", "v_lshlrev_b32",
        "v_and_b32"};
    Instruction *parts = d->out;
    const u32 *w = d->words;
    u32 codes[] = {bits(w[0], 22, 4), bits(w[0], 17, 5)};
    u32 destinations[] = {bits(w[1], 24, 8), bits(w[1], 17, 7) << 1 | !bits(w[1], 24, 1)};
    for (u32 i = 0; i < 2; i++) {
        *(d->out = &parts[i]) = (Instruction){};
        begin(d, d->isa >= RDNA3 && names[codes[i]] ? opcode_named(names[codes[i]]) : NULL, 2);
        vector_operands(d, destinations[i], (u32[3]){bits(w[i], 0, 9), FIRST_VGPR + bits(w[i], 9, 8)});
    }
    u32 count = 2, size = MAX(parts[0].size, parts[1].size);
    if (reads_result_of(&parts[1], &parts[0])) {
        parts[count++] = (Instruction){.opcode = opcode_named("v_mov_b32"), .result = parts->result,
                                       .source = {{VGPR, U32, SPARE_VGPR}}};
        parts->result.index = SPARE_VGPR;
    }
    for (u32 i = 0; i < count; i++)
        parts[i].size = size, parts[i].is_sequel = i > 0;
    return count;
}
