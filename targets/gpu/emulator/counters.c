#include "counters.h"

#include <string.h>

enum { BANKS = 32, LINE = 128, SECTOR = 32 };

static bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

// RDNA2 issues most vector instructions in one cycle, some in four, and those on f64 in sixteen.
static u32 issue_cycles(const Opcode *opcode) {
    static const char *const quarter_rate[] = {"v_rcp_", "v_rsq_",    "v_sqrt_",     "v_exp_",    "v_log_",  "v_sin_",
                                               "v_cos_", "v_mul_hi_", "v_mul_lo_u32", "v_mad_u64", "v_mad_i64"};
    if (opcode->result == F64 || opcode->source[0] == F64)
        return 16;
    bool is_multiply_add = opcode->name[2] == 'f' || opcode->name[2] == 'd'; // spares the commonest a search
    for (u32 i = 0; !is_multiply_add && i < LENGTH(quarter_rate); i++)
        if (starts_with(opcode->name, quarter_rate[i]))
            return 4;
    return 1;
}

// Loads that are in flight together cost one trip to memory.
static void count_wait(Wave *wave, const Instruction *in) {
    u32 word = in->offset, may_remain = bits(word, 14, 2) << 4 | bits(word, 0, 4);
    if (starts_with(in->opcode->name, "s_wait_loadcnt"))
        may_remain = bits(word, strchr(in->opcode->name + 7, '_') ? 8 : 0, 6);
    else if (wave->program->isa >= RDNA3)
        may_remain = bits(word, 10, 6);
    if (wave->loads_since_trip > may_remain) {
        wave->counter->counts.round_trips++;
        wave->loads_since_trip = 0;
    }
}

void count_instruction(Wave *wave, const Instruction *in) {
    Counts *counts = &wave->counter->counts;
    if (!in->opcode || in->is_sequel)
        return;
    switch (in->execute == execute_on_scalars ? SOP2 : in->opcode->format) {
    case VOP3:
    case VOP3P:
        counts->alu_instructions++;
        counts->matrix_instructions += !!(in->opcode->traits & MATRIX);
        counts->issue_cycles += issue_cycles(in->opcode);
        return;
    case DS: counts->lds_instructions++; break;
    case FLAT:
    case GLOBAL:
    case SCRATCH:
    case MUBUF:
        counts->memory_instructions++;
        wave->loads_since_trip += in->result.kind == VGPR;
        break;
    case SMEM:
        counts->bytes_loaded += type_bytes(in->result.type);
        [[fallthrough]];
    default:
        counts->scalar_instructions++;
        counts->barriers += !strcmp(in->opcode->name, "s_barrier");
        if (!strcmp(in->opcode->name, "s_waitcnt") || starts_with(in->opcode->name, "s_wait_loadcnt"))
            count_wait(wave, in);
        return;
    }
    counts->issue_cycles++;
}

// Returns whether the value is new to the set.
static bool insert(uintptr_t *set, u32 *count, uintptr_t value) {
    for (u32 i = *count; i-- > 0;)
        if (set[i] == value)
            return false;
    set[(*count)++] = value;
    return true;
}

// A cycle serves consecutive lanes that ask for one word of each bank in all. Lanes may share a word.
static void count_banks(Counts *counts, Mask active, u8 *const pointers[LANES], u32 size) {
    u32 words = (size + 3) / 4, together = BANKS / (words == 3 ? 4 : words);
    for (u32 first = 0; first < LANES; first += together) {
        uintptr_t asked[BANKS][LANES];
        u32 depth[BANKS] = {}, cycles = 0;
        FOR_ACTIVE_LANES(lane, active & ALL_LANES >> (LANES - together) << first) {
            for (uintptr_t word = (uintptr_t)pointers[lane] / 4, end = word + words; word < end; word++) {
                insert(asked[word % BANKS], &depth[word % BANKS], word);
                cycles = MAX(cycles, depth[word % BANKS]);
            }
        }
        counts->lds_cycles += cycles;
        counts->lds_conflict_cycles += cycles - (cycles > 0);
    }
}

static void count_sectors(Counter *counter, Mask active, u8 *const pointers[LANES], u32 size) {
    uintptr_t sectors[2 * LANES];
    u32 count = 0;
    FOR_ACTIVE_LANES(lane, active) {
        insert(sectors, &count, (uintptr_t)pointers[lane] / SECTOR);
        insert(sectors, &count, ((uintptr_t)pointers[lane] + size - 1) / SECTOR);
    }
    counter->counts.sector_bytes += count * SECTOR;
    for (u32 i = 0; i < count; i++) {
        uintptr_t line = sectors[i] / (LINE / SECTOR);
        u64 *seen = &counter->lines_seen[line / 64 % LINES_SEEN_WORDS], bit = (u64)1 << line % 64;
        if (!(__atomic_load_n(seen, __ATOMIC_RELAXED) & bit) && !(__atomic_fetch_or(seen, bit, __ATOMIC_RELAXED) & bit))
            counter->counts.distinct_bytes += LINE;
    }
}

void count_lanes(Wave *wave, const Instruction *in, u8 *const pointers[LANES], u32 size, Access access) {
    Counts *counts = &wave->counter->counts;
    Mask active = exec_mask(wave);
    if (in->opcode->format == DS) {
        count_banks(counts, active, pointers, size);
        return;
    }
    counts->bytes_loaded += access & READ ? __builtin_popcountg(active) * size : 0;
    counts->bytes_stored += access & WRITE ? __builtin_popcountg(active) * size : 0;
    count_sectors(wave->counter, active, pointers, size);
}

void add_counts(Counts *total, const Counts *part) {
    for (u32 i = 0; i < sizeof(Counts) / sizeof(u64); i++)
        __atomic_fetch_add((u64 *)total + i, ((const u64 *)part)[i], __ATOMIC_RELAXED);
}
