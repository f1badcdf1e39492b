// The state of a running wave, and how instructions reach it.
#pragma once

#include "isa.h"
#include "memory.h"
#include "program.h"
#include "status.h"

enum { MAX_LDS_BYTES = 65536, MAX_WORKGROUP_SIZE = 1024 };

// The last bytes of each array serve inactive lanes.
typedef struct {
    alignas(64) u8 data[MAX_LDS_BYTES + 64];
    u8 written[MAX_LDS_BYTES + 64]; // 0xff for each byte that this workgroup has stored
    u32 size;
} Lds;

typedef enum { RUNNABLE, AT_BARRIER, FINISHED } WaveState;

struct Wave {
    Row vgpr[ROW_COUNT];
    u32 sgpr[SGPR_COUNT];
    bool scc;
    WaveState state;
    const Instruction *resume;
    const Program *program;
    Lds *lds;
    u8 *scratch; // one lane's bytes after another's
    u32 scratch_size;
    int device;
    Region recent; // the last that it used
    struct Worker *worker;
    struct Counter *counter; // null unless the launch is observed
    u32 loads_since_trip;
};

// Abandons the launch.
[[noreturn, gnu::cold, gnu::format(printf, 4, 5)]]
void fault(Wave *wave, const Instruction *instruction, Status status, const char *format, ...);

INLINE Mask exec_mask(const Wave *wave) { return *(const Mask *)&wave->sgpr[EXEC]; }
INLINE Mask vcc_mask(const Wave *wave) { return *(const Mask *)&wave->sgpr[VCC]; }
INLINE void set_exec_mask(Wave *wave, Mask mask) { *(Mask *)&wave->sgpr[EXEC] = mask; }

INLINE u64 read_scalar(const Wave *wave, const Operand *operand) {
    if (operand->kind == SGPR) {
        const u32 *words = &wave->sgpr[operand->index];
        return type_bytes(operand->type) == 8 ? (u64)words[1] << 32 | words[0] : words[0];
    }
    if (operand->kind == CONDITION)
        return operand->index == SCC ? wave->scc
                                     : !(operand->index == VCCZ ? vcc_mask(wave) : exec_mask(wave));
    return operand->constant;
}

INLINE void write_scalar(Wave *wave, const Operand *operand, u64 value) {
    if (operand->kind != SGPR)
        return;
    wave->sgpr[operand->index] = value;
    if (type_bytes(operand->type) == 8)
        wave->sgpr[operand->index + 1] = value >> 32;
}

INLINE u64 read_lane(const Wave *wave, const Operand *operand, u32 lane) {
    if (operand->kind != VGPR)
        return read_scalar(wave, operand);
    const Row *rows = &wave->vgpr[operand->index];
    return (type_bytes(operand->type) == 8 ? (u64)rows[1].lane[lane] << 32 : 0) | rows[0].lane[lane];
}

INLINE void fill_row(Row *row, u32 value) {
    FOR_LANES(lane) row->lane[lane] = value;
}

// Writes 32-bit results to the lanes in `active`, and into the field where the operand names one.
void write_rows(Wave *wave, const Operand *destination, const Row *rows, Mask active);
