// Branches, calls, barriers, and the instructions that only tell the hardware about timing.
#include <inttypes.h>
#include <stdatomic.h>

#include "wave.h"

const Instruction *execute_unknown(Wave *wave, const Instruction *in) {
    if (in->size == 0)
        fault(wave, in, LAUNCH_FAILURE, "execution left the code");
    fault(wave, in, LAUNCH_FAILURE, "unknown opcode, operand or modifier");
}

static const Instruction *nothing(Wave *, const Instruction *in) { return in + 1; }

// Workgroups run on several threads, so a kernel's fences have to be the host's too.
static const Instruction *acquire(Wave *, const Instruction *in) {
    atomic_thread_fence(memory_order_acquire);
    return in + 1;
}

static const Instruction *release(Wave *, const Instruction *in) {
    atomic_thread_fence(memory_order_release);
    return in + 1;
}

static const Instruction *stop(Wave *wave, const Instruction *in, WaveState state) {
    wave->state = state;
    wave->resume = in + 1;
    return NULL;
}

static const Instruction *end(Wave *wave, const Instruction *in) { return stop(wave, in, FINISHED); }
static const Instruction *barrier(Wave *wave, const Instruction *in) { return stop(wave, in, AT_BARRIER); }
static const Instruction *yield(Wave *wave, const Instruction *in) { return stop(wave, in, RUNNABLE); }

static const Instruction *trap(Wave *wave, const Instruction *in) {
    fault(wave, in, LAUNCH_FAILURE, "the kernel trapped");
}

#define BRANCH(name, condition)                                                          \
    static const Instruction *name([[maybe_unused]] Wave *wave, const Instruction *in) { \
        return in + ((condition) ? in->offset : 1);                                      \
    }
BRANCH(always, true)
BRANCH(if_scc0, !wave->scc)
BRANCH(if_scc1, wave->scc)
BRANCH(if_vccz, !vcc_mask(wave))
BRANCH(if_vccnz, vcc_mask(wave))
BRANCH(if_execz, !exec_mask(wave))
BRANCH(if_execnz, exec_mask(wave))

static const Instruction *get_pc(Wave *wave, const Instruction *in) {
    write_scalar(wave, &in->result, wave->program->image_address + in->address + 4 * in->size);
    return in + 1;
}

static const Instruction *jump(Wave *wave, const Instruction *in) {
    u64 address = read_scalar(wave, &in->source[0]);
    const Instruction *target = instruction_at(wave->program, address - wave->program->image_address);
    if (!target)
        fault(wave, in, ILLEGAL_ADDRESS, "no instruction starts at 0x%" PRIx64, address);
    get_pc(wave, in);
    return target;
}

// Scratch memory has no address here, so where a prologue says that it is does not matter.
static const Instruction *set_hardware_register(Wave *wave, const Instruction *in) {
    enum { FLAT_SCRATCH_LO = 20, FLAT_SCRATCH_HI = 21 };
    u32 number = bits(in->source[1].constant, 0, 6);
    if (number != FLAT_SCRATCH_LO && number != FLAT_SCRATCH_HI)
        fault(wave, in, NOT_SUPPORTED, "hardware register %u is not emulated", number);
    return in + 1;
}

const Opcode control_opcodes[] = {
    {"s_nop", SOPP, 0, nothing},
    {"s_endpgm", SOPP, 1, end},
    {"s_branch", SOPP, 2, always, .traits = BRANCHES},
    {"s_wakeup", SOPP, 3, nothing},
    {"s_cbranch_scc0", SOPP, 4, if_scc0, .traits = BRANCHES},
    {"s_cbranch_scc1", SOPP, 5, if_scc1, .traits = BRANCHES},
    {"s_cbranch_vccz", SOPP, 6, if_vccz, .traits = BRANCHES},
    {"s_cbranch_vccnz", SOPP, 7, if_vccnz, .traits = BRANCHES},
    {"s_cbranch_execz", SOPP, 8, if_execz, .traits = BRANCHES},
    {"s_cbranch_execnz", SOPP, 9, if_execnz, .traits = BRANCHES},
    {"s_barrier", SOPP, 10, barrier},
    {"s_waitcnt", SOPP, 12, nothing},
    {"s_sleep", SOPP, 14, yield},
    {"s_setprio", SOPP, 15, nothing},
    {"s_trap", SOPP, 18, trap},
    {"s_icache_inv", SOPP, 19, nothing},
    {"s_inst_prefetch", SOPP, 32, nothing},
    {"s_clause", SOPP, 33, nothing},
    {"s_waitcnt_depctr", SOPP, 35, nothing},
    {"s_setreg_b32", SOPK, 19, set_hardware_register, NONE, {U32, U32}},
    {"s_setreg_imm32_b32", SOPK, 21, set_hardware_register, NONE, {U32, U32}, LITERAL_C},
    {"s_waitcnt_vscnt", SOPK, 23, release, NONE, {U32}},
    {"s_waitcnt_vmcnt", SOPK, 24, nothing, NONE, {U32}},
    {"s_waitcnt_expcnt", SOPK, 25, nothing, NONE, {U32}},
    {"s_waitcnt_lgkmcnt", SOPK, 26, nothing, NONE, {U32}},
    {"s_getpc_b64", SOP1, 31, get_pc, U64},
    {"s_setpc_b64", SOP1, 32, jump, NONE, {U64}},
    {"s_swappc_b64", SOP1, 33, jump, U64, {U64}},
    {"s_gl1_inv", SMEM, 31, acquire},
    {"s_dcache_inv", SMEM, 32, acquire},
    {"buffer_gl0_inv", MUBUF, 113, acquire},
    {"buffer_gl1_inv", MUBUF, 114, acquire},
    {"s_wait_loadcnt", SOPP, ELSEWHERE, nothing},
    {"s_wait_loadcnt_dscnt", SOPP, ELSEWHERE, nothing},
    {"s_sendmsg", SOPP, ELSEWHERE, nothing}, // that the wave has done with its registers
    {"s_barrier_signal", SOP1, ELSEWHERE, nothing}, // the wait that follows is the whole barrier
    {"global_inv", GLOBAL, ELSEWHERE, acquire},
    {"global_wb", GLOBAL, ELSEWHERE, release},
    {"v_nop", VOP3, VOP1_BASE, nothing},
    {},
};
