// Executes vector ALU instructions: fetches the operands, applies their modifiers, calls the
// opcode's arithmetic, and writes the result to the active lanes.
#include "numerics.h"
#include "wave.h"

// Sources

static void extract_field(const Operand *source, Row *row) {
    u32 shift = source->shift, width = source->width;
    if (source->fill == FILL_SIGN)
        FOR_LANES(lane) row->lane[lane] = signed_bits(row->lane[lane], shift, width);
    else
        FOR_LANES(lane) row->lane[lane] = bits(row->lane[lane], shift, width);
}

static void select_pair(const Operand *source, Row *row) {
    u32 low = source->shift, high = source->high_shift;
    u32 flip = (u32)source->neg << 15 | (u32)source->high_neg << 31;
    FOR_LANES(lane) row->lane[lane] = pack_halves(row->lane[lane] >> low, row->lane[lane] >> high) ^ flip;
}

static void change_sign(const Operand *source, Row *rows) {
    Row *top = &rows[type_words(source->type) - 1];
    u32 sign = type_bytes(source->type) == 2 ? 1u << 15 : 1u << 31;
    u32 clear = source->abs ? sign : 0, flip = source->neg ? sign : 0;
    FOR_LANES(lane) top->lane[lane] = (top->lane[lane] & ~clear) ^ flip;
}

static void widen(Type type, Row *row) {
    if (type == F16)
        FOR_LANES(lane) row->lane[lane] = BIT_CAST(u32, from_half(row->lane[lane]));
    else if (type == I16)
        FOR_LANES(lane) row->lane[lane] = (i16)row->lane[lane];
    else
        FOR_LANES(lane) row->lane[lane] = (u16)row->lane[lane];
}

static bool is_pair(Type type) { return type == F16X2 || type == I16X2; }

static const Row *modify(const Operand *source, const Row *raw, Row temporary[2]) {
    for (u32 word = 0; raw != temporary && word < type_words(source->type); word++)
        temporary[word] = raw[word];
    if (is_pair(source->type)) {
        select_pair(source, temporary);
        return temporary;
    }
    if (source->width)
        extract_field(source, temporary);
    if (source->abs || source->neg)
        change_sign(source, temporary);
    if (type_bytes(source->type) == 2)
        widen(source->type, temporary);
    return temporary;
}

INLINE const Row *fetch(const Wave *wave, const Operand *source, Row temporary[2]) {
    const Row *raw = &wave->vgpr[source->index];
    if (source->kind != VGPR && source->kind != ABSENT) {
        u64 value = read_scalar(wave, source);
        fill_row(&temporary[0], value);
        if (type_bytes(source->type) == 8)
            fill_row(&temporary[1], value >> 32);
        raw = temporary;
    }
    return source->modified ? modify(source, raw, temporary) : raw;
}

// Fetches the first source from other lanes, and turns off the lanes that get nothing.
static const Row *fetch_across_lanes(const Wave *wave, const Instruction *in, Row temporary[2],
                                     Mask *active) {
    const Row *raw = &wave->vgpr[in->source[0].index];
    Mask readable = in->dpp.fetch_inactive ? ALL_LANES : exec_mask(wave);
    *active &= in->dpp.enabled;
    for (u32 lane = 0; lane < LANES; lane++) {
        int from = dpp_source_lane(&in->dpp, lane);
        bool valid = from >= 0 && readable >> from & 1;
        temporary->lane[lane] = valid ? raw->lane[from] : 0;
        if (!valid && !in->dpp.zero_invalid)
            *active &= ~((Mask)1 << lane);
    }
    return modify(&in->source[0], temporary, temporary);
}

// Results

static void clamp(Type type, Row *rows) {
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 *word = &rows[0].lane[lane];
        if (type == F16 || type == F32) {
            f32 x = BIT_CAST(f32, *word);
            *word = BIT_CAST(u32, x > 0 ? MIN(x, 1.0f) : 0.0f);
        } else if (type == F64) {
            f64 x = BIT_CAST(f64, (u64)rows[1].lane[lane] << 32 | *word);
            u64 clamped = BIT_CAST(u64, x > 0 ? MIN(x, 1.0) : 0.0);
            *word = clamped;
            rows[1].lane[lane] = clamped >> 32;
        } else if (type == I16) {
            *word = clamp_i16(*word);
        } else if (type == U16) {
            // Only a negative difference is above the largest multiply-add.
            *word = *word > 0xffff0000 ? 0 : MIN(*word, UINT16_MAX);
        }
    }
}

static void finish(const Instruction *in, Row *rows) {
    Type type = in->result.type;
    if (in->clamp)
        clamp(type, rows);
    if (type == F16)
        FOR_LANES(lane) rows->lane[lane] = to_half(BIT_CAST(f32, rows->lane[lane]));
    else if (type_bytes(type) == 2)
        FOR_LANES(lane) rows->lane[lane] &= 0xffff;
}

INLINE void merge(Row *target, const Row *row, Mask active, u32 kept_bits) {
    FOR_LANES(lane) {
        u32 old = target->lane[lane];
        target->lane[lane] = active >> lane & 1 ? (old & kept_bits) | row->lane[lane] : old;
    }
}

void write_rows(Wave *wave, const Operand *destination, const Row *rows, Mask active) {
    Row *target = &wave->vgpr[destination->index];
    u32 shift = destination->shift, width = destination->width;
    if (!width) {
        for (u32 word = 0; word < type_words(destination->type); word++)
            merge(&target[word], &rows[word], active, 0);
        return;
    }
    Row field;
    if (destination->fill == FILL_SIGN)
        FOR_LANES(lane) field.lane[lane] = (u32)signed_bits(rows->lane[lane], 0, width) << shift;
    else
        FOR_LANES(lane) field.lane[lane] = bits(rows->lane[lane], 0, width) << shift;
    merge(target, &field, active, destination->fill == FILL_PRESERVE ? ~(bits(~0u, 0, width) << shift) : 0);
}

// Handlers

const Instruction *execute_vector(Wave *wave, const Instruction *in) {
    Row temporary[3][2], result[2];
    Mask active = exec_mask(wave);
    const Row *a = in->dpp.kind ? fetch_across_lanes(wave, in, temporary[0], &active)
                                : fetch(wave, &in->source[0], temporary[0]);
    const Row *b = fetch(wave, &in->source[1], temporary[1]);
    const Row *c = fetch(wave, &in->source[2], temporary[2]);
    bool in_place = active == ALL_LANES && !in->result.modified;
    Row *target = in_place ? &wave->vgpr[in->result.index] : result;
    Mask flags = in->lanewise(target, a, b, c, read_scalar(wave, &in->mask_in));
    if (!in_place && in->result.kind == VGPR) {
        if (in->result.modified)
            finish(in, result);
        write_rows(wave, &in->result, result, active);
    }
    write_scalar(wave, &in->mask_out, flags & active);
    return in + 1;
}

// Whole vector registers and no masks: most of what a matrix product executes.
static const Instruction *execute_plain(Wave *wave, const Instruction *in) {
    if (exec_mask(wave) != ALL_LANES)
        return execute_vector(wave, in);
    Row *v = wave->vgpr;
    in->lanewise(&v[in->result.index], &v[in->source[0].index], &v[in->source[1].index],
                 &v[in->source[2].index], 0);
    return in + 1;
}

const Instruction *execute_packed(Wave *wave, const Instruction *in) {
    Row temporary[3][2], halves[2];
    for (u32 high = 0; high < 2; high++) {
        const Row *rows[3];
        for (u32 i = 0; i < 3; i++) {
            Operand source = in->source[i];
            source.width = 16;
            if (high) {
                source.shift = source.high_shift;
                source.neg = source.high_neg;
            }
            rows[i] = fetch(wave, &source, temporary[i]);
        }
        in->lanewise(&halves[high], rows[0], rows[1], rows[2], 0);
        finish(in, &halves[high]);
    }
    FOR_LANES(lane) halves[0].lane[lane] |= halves[1].lane[lane] << 16;
    merge(&wave->vgpr[in->result.index], halves, exec_mask(wave), 0);
    return in + 1;
}

// Each source's `shift` and `high_shift` say which register of its pair each result takes.
const Instruction *execute_two_words(Wave *wave, const Instruction *in) {
    Row temporary[3][2], results[2];
    bool is_move = in->opcode->result == U32; // which takes a word from each source
    for (u32 high = 0; high < 2; high++) {
        const Row *rows[3];
        for (u32 i = 0; i < 3; i++) {
            Operand source = in->source[i];
            bool takes_second = high && !is_move ? source.high_shift : source.shift;
            source.type = in->opcode->source[i];
            source.index += takes_second;
            source.constant >>= 32 * takes_second;
            source.modified = source.neg = high ? source.high_neg : source.neg;
            rows[i] = fetch(wave, &source, temporary[i]);
        }
        in->opcode->lanewise(&results[high], rows[is_move && high], rows[1], rows[2], 0);
    }
    write_rows(wave, &in->result, results, exec_mask(wave));
    return in + 1;
}

// Later generations do some of this arithmetic in scalar registers too. A comparison then sets SCC.
const Instruction *execute_on_scalars(Wave *wave, const Instruction *in) {
    Row temporary[3][2], result[2];
    const Row *rows[3];
    for (u32 i = 0; i < 3; i++)
        rows[i] = fetch(wave, &in->source[i], temporary[i]);
    Mask flags = in->lanewise(result, rows[0], rows[1], rows[2], 0);
    if (in->opcode->relations)
        wave->scc = flags & 1;
    finish(in, result);
    write_scalar(wave, &in->result, result->lane[0]);
    return in + 1;
}

static bool is_modified(const Operand *operand) {
    if (is_pair(operand->type))
        return operand->shift != 0 || operand->high_shift != 16 || operand->neg || operand->high_neg;
    return operand->kind != ABSENT &&
           (operand->width || operand->abs || operand->neg || type_bytes(operand->type) == 2);
}

void specialize_vector(Instruction *in) {
    const Opcode *opcode = in->opcode;
    in->lanewise = in->clamp && opcode->saturating ? opcode->saturating : opcode->lanewise;
    in->result.modified = in->clamp || is_modified(&in->result);
    bool plain = !in->result.modified && !in->dpp.kind && !(opcode->traits & (READS_MASK | WRITES_MASK));
    for (Operand *source = in->source; source < in->source + 3; source++) {
        source->modified = is_modified(source);
        plain &= !source->modified && (source->kind == VGPR || source->kind == ABSENT);
    }
    if (plain && in->execute != execute_on_scalars)
        in->execute = execute_plain;
}
