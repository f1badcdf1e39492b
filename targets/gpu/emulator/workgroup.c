// Runs workgroups on one thread: starts their waves, takes them from barrier to barrier in a shuffled
// order, and reports their faults.
#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "address.h"
#include "launch.h"

typedef struct Worker {
    Lds lds;
    Launch *launch;
    u32 workgroup[3];
    u64 random_state;
    Counter counter;
    jmp_buf abandon;
    u32 wave_count;
    Wave waves[]; // and after them, their scratch memory
} Worker;

// Only the first failure of a launch gets to write the message.
static bool claim_failure(Launch *launch, Status status) {
    return atomic_compare_exchange_strong(&launch->status, &(Status){SUCCESS}, status);
}

void fault(Wave *wave, const Instruction *in, Status status, const char *format, ...) {
    Worker *worker = wave->worker;
    Launch *launch = worker->launch;
    if (claim_failure(launch, status)) {
        char cause[256], text[128], encoding[9 * MAX_INSTRUCTION_WORDS + 1] = "";
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        disassemble(in, text, sizeof text);
        for (u32 i = 0; i < in->size && in->address + 4 * i + 4 <= launch->kernel->module->image.size; i++) {
            u32 word;
            memcpy(&word, wave->program->image + in->address + 4 * i, sizeof word);
            snprintf(encoding + 9 * i, 10, " %08X", word);
        }
        snprintf(launch->message, MESSAGE_SIZE,
                 "%s, in kernel %s at pc 0x%x (%s //%s), workgroup (%u, %u, %u), wave %td", cause,
                 launch->kernel->info->name, in->address, text, encoding, worker->workgroup[0],
                 worker->workgroup[1], worker->workgroup[2], wave - worker->waves);
    }
    longjmp(worker->abandon, 1);
}

// The scalar registers that the descriptor asks for, in the order that the ABI gives them.
static void set_scalar_inputs(Wave *wave, const Worker *worker) {
    const Launch *launch = worker->launch;
    const Descriptor *descriptor = &launch->kernel->descriptor;
    const struct {
        u32 count, words[4];
    } user_inputs[] = {
        {4, {0, 0, 0, SCRATCH_DESCRIPTOR}},
        {2, {launch->packet_address, launch->packet_address >> 32}},
        {2, {}}, // the queue
        {2, {launch->kernarg_address, launch->kernarg_address >> 32}},
        {2, {}}, // the dispatch's number
        {2, {}}, // the base of flat scratch
        {1, {launch->scratch_size}},
    };
    u32 *next = wave->sgpr;
    for (u32 i = 0; i < LENGTH(user_inputs); i++)
        for (u32 word = 0; bits(descriptor->properties, i, 1) && word < user_inputs[i].count; word++)
            *next++ = user_inputs[i].words[word];
    next = wave->sgpr + bits(descriptor->resources2, 1, 5);
    if (wave->program->isa == RDNA4) {
        enum { TTMP7 = 115, TTMP9 = 117 };
        wave->sgpr[TTMP9] = worker->workgroup[0];
        wave->sgpr[TTMP7] = worker->workgroup[1] | worker->workgroup[2] << 16;
        return;
    }
    for (u32 axis = 0; axis < 3; axis++)
        if (bits(descriptor->resources2, 7 + axis, 1))
            *next++ = worker->workgroup[axis];
    if (bits(descriptor->resources2, 10, 1))
        *next++ = (u32)(wave == worker->waves) << 31 | worker->wave_count;
    if (bits(descriptor->resources2, 0, 1))
        *next = 0; // the wave's offset in scratch memory
}

static void set_work_item_ids(Wave *wave, const Launch *launch, u32 first) {
    const u32 *block = launch->geometry.block;
    u32 last_axis = MIN(bits(launch->kernel->descriptor.resources2, 11, 2), 2);
    u32 id[] = {first % block[0], first / block[0] % block[1], first / block[0] / block[1]};
    u32 count = MIN(launch->workgroup_size - first, LANES);
    for (u32 lane = 0; lane < count; lane++) {
        if (wave->program->isa != GCN && wave->program->isa != RDNA2)
            wave->vgpr[0].lane[lane] = id[0] | id[1] << 10 | id[2] << 20;
        else
            for (u32 axis = 0; axis <= last_axis; axis++)
                wave->vgpr[axis].lane[lane] = id[axis];
        for (u32 axis = 0; axis < 3 && ++id[axis] == block[axis]; axis++)
            id[axis] = 0;
    }
    set_exec_mask(wave, ALL_LANES >> (LANES - count));
}

static void start_wave(Worker *worker, u32 index) {
    const Launch *launch = worker->launch;
    const Kernel *kernel = launch->kernel;
    Wave *wave = &worker->waves[index];
    size_t scratch_bytes = (size_t)LANES * launch->scratch_size;
    wave->scc = false;
    wave->state = RUNNABLE;
    wave->resume = kernel->entry;
    wave->program = &kernel->module->program;
    wave->lds = &worker->lds;
    wave->scratch = (u8 *)(worker->waves + worker->wave_count) + index * scratch_bytes;
    wave->scratch_size = launch->scratch_size;
    wave->device = kernel->module->image.device;
    wave->recent = (Region){};
    wave->worker = worker;
    wave->counter = worker->counter.lines_seen ? &worker->counter : NULL;
    wave->loads_since_trip = 0;
    u32 rows = vgpr_count(kernel), ordinary = rows;
    if (wave->program->isa == CDNA)
        ordinary = MIN(4 * (bits(kernel->descriptor.resources3, 0, 6) + 1), rows);
    poison(wave->vgpr, ordinary * sizeof(Row));
    poison(wave->vgpr + FIRST_AGPR, MIN(rows - ordinary, VGPR_COUNT) * sizeof(Row));
    poison(wave->sgpr, sizeof wave->sgpr);
    poison(wave->scratch, scratch_bytes);
    set_scalar_inputs(wave, worker);
    set_work_item_ids(wave, launch, index * LANES);
}

// SplitMix64.
static u64 next_random(u64 *state) {
    u64 x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static void run_wave(Wave *wave) {
    const Instruction *in = wave->resume;
    for (; in && wave->counter; in = in->execute(wave, in))
        count_instruction(wave, in);
    while (in)
        in = in->execute(wave, in);
}

// Each wave runs alone as far as it can, which is the order that a missing barrier survives worst.
static void run_to_barrier(Worker *worker) {
    Wave *runnable[MAX_WORKGROUP_SIZE / LANES];
    u32 count = 0;
    for (u32 i = 0; i < worker->wave_count; i++)
        if (worker->waves[i].state == RUNNABLE)
            runnable[count++] = &worker->waves[i];
    while (count && worker->launch->status == SUCCESS) {
        Wave **chosen = &runnable[next_random(&worker->random_state) % count];
        run_wave(*chosen);
        if ((*chosen)->state != RUNNABLE)
            *chosen = runnable[--count];
    }
}

// A barrier does not wait for waves that have finished. Returns whether any wave goes on.
static bool pass_barrier(Worker *worker) {
    bool any = false;
    for (Wave *wave = worker->waves; wave < worker->waves + worker->wave_count; wave++) {
        if (wave->state == AT_BARRIER) {
            wave->state = RUNNABLE;
            any = true;
        }
    }
    return any;
}

static void run_workgroup(Worker *worker, u64 number) {
    const u32 *grid = worker->launch->geometry.grid;
    worker->workgroup[0] = number % grid[0];
    worker->workgroup[1] = number / grid[0] % grid[1];
    worker->workgroup[2] = number / grid[0] / grid[1];
    // The order depends on the workgroup, not on the thread that happens to take it.
    worker->random_state = next_random(&(u64){worker->launch->seed}) ^ number;
    memset(worker->lds.written, 0, worker->lds.size);
    for (u32 i = 0; i < worker->wave_count; i++)
        start_wave(worker, i);
    do
        run_to_barrier(worker);
    while (pass_barrier(worker));
}

static void take_workgroups(Worker *worker) {
    Launch *launch = worker->launch;
    if (setjmp(worker->abandon))
        return;
    while (launch->status == SUCCESS) {
        u64 number = launch->next_workgroup++;
        if (number >= launch->workgroup_count)
            return;
        run_workgroup(worker, number);
    }
}

void run_workgroups(Launch *launch) {
    u32 wave_count = round_up(launch->workgroup_size, LANES) / LANES;
    size_t size = sizeof(Worker) + wave_count * (sizeof(Wave) + (size_t)LANES * launch->scratch_size);
    Worker *worker = aligned_alloc(alignof(Worker), round_up(size, alignof(Worker)));
    if (!worker) {
        if (claim_failure(launch, OUT_OF_MEMORY))
            snprintf(launch->message, MESSAGE_SIZE, "no memory for a workgroup of %s",
                     launch->kernel->info->name);
        return;
    }
    worker->launch = launch;
    worker->counter = (Counter){.lines_seen = launch->total.lines_seen};
    worker->wave_count = wave_count;
    worker->lds.size = launch->lds_size;
    memset(worker->lds.written + MAX_LDS_BYTES, 0xff, sizeof worker->lds.written - MAX_LDS_BYTES);

    // The calling program may have chosen another rounding, or to flush denormals.
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    take_workgroups(worker);
    fesetenv(&environment);
    add_counts(&launch->total.counts, &worker->counter.counts);
    free(worker);
}
