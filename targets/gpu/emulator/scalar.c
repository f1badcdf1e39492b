// Executes the scalar ALU's table.
#include "numerics.h"
#include "wave.h"

static const Instruction *execute_scalar(Wave *wave, const Instruction *in) {
    const Opcode *opcode = in->opcode;
    bool saves_exec = opcode->traits & WRITES_EXEC;
    u64 a = read_scalar(wave, &in->source[0]);
    u64 b = saves_exec ? exec_mask(wave) : read_scalar(wave, &in->source[1]);
    u64 result = opcode->scalar(a, b, read_scalar(wave, &in->result), &wave->scc);
    if (opcode->traits & SETS_SCC)
        wave->scc = result != 0;
    write_scalar(wave, &in->result, saves_exec ? b : result);
    if (saves_exec)
        set_exec_mask(wave, result);
    return in + 1;
}

// Registers that M0 indexes. Past the last, a read gives register 0, as on the hardware.
static const Instruction *read_relative(Wave *wave, const Instruction *in) {
    Operand source = in->source[0];
    u64 index = (u64)source.index + wave->sgpr[M0];
    source.index = index + type_words(source.type) <= VCC ? index : 0;
    write_scalar(wave, &in->result, read_scalar(wave, &source));
    return in + 1;
}

static const Instruction *write_relative(Wave *wave, const Instruction *in) {
    Operand result = in->result;
    if ((u64)result.index + wave->sgpr[M0] + type_words(result.type) > VCC)
        fault(wave, in, LAUNCH_FAILURE, "index %u is past the last register", wave->sgpr[M0]);
    result.index += wave->sgpr[M0];
    write_scalar(wave, &result, read_scalar(wave, &in->source[0]));
    return in + 1;
}

#define OP(name, format, code, R, A, B, traits, expression)                 \
    static u64 name(u64 first, u64 second, u64 previous, bool *condition) { \
        [[maybe_unused]] VALUE(A) a = first;                                \
        [[maybe_unused]] VALUE(B) b = second;                               \
        [[maybe_unused]] VALUE(R) old = previous;                           \
        bool scc = *condition;                                              \
        VALUE(R) result = (expression);                                     \
        *condition = scc;                                                   \
        return result;                                                      \
    }
#include "scalar.def"

const Opcode scalar_opcodes[] = {
#define OP(name, format, code, R, A, B, traits, expression) \
    {#name, format, code, execute_scalar, R, {A, B}, traits, .scalar = name},
#include "scalar.def"
    {"s_movrels_b32", SOP1, 46, read_relative, U32, {U32}},
    {"s_movrels_b64", SOP1, 47, read_relative, U64, {U64}},
    {"s_movreld_b32", SOP1, 48, write_relative, U32, {U32}},
    {"s_movreld_b64", SOP1, 49, write_relative, U64, {U64}},
    {},
};
