/* Chooses a card, and keeps a program's kernels and weights there. */
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

enum { MOST_CARDS = 64 };

static aotc_resident *residents; /* under the global lock */

/* It does not wait for the default stream, so capturing it cannot disturb the caller's other threads. */
static aotc_status create_stream(aotc_gpu *gpu) {
    if (!gpu->own_stream)
        AOTC_TRY(GPU_CALL(&gpu->driver, create_stream, &gpu->own_stream, GPU_STREAM_NON_BLOCKING));
    gpu->stream = gpu->own_stream;
    return AOTC_OK;
}

static aotc_status move_in(aotc_gpu *gpu, aotc_resident *shared) {
    const aotc_driver *driver = &gpu->driver;
    const aotc_program *program = shared->program;
    if (program->code_bytes) {
        void *module;
        AOTC_TRY(driver->vendor->load(driver, program, &module, &shared->code_copy));
        shared->module = module;
    }
    for (int32_t i = 0; i < program->kernel_count; i++)
        AOTC_TRY(GPU_CALL(driver, find_kernel, &shared->kernels[i], shared->module, program->kernels[i]));
    AOTC_TRY(create_stream(gpu));
    for (int32_t i = 0; i < program->weight_count; i++) {
        aotc_extent weight = program->weights[i];
        AOTC_TRY(aotc_gpu_allocate(gpu->context, weight.bytes, &shared->weights[i]));
        if (weight.bytes)
            AOTC_TRY(GPU_CALL(driver, upload, shared->weights[i], gpu->context->weights + weight.offset,
                              weight.bytes, gpu->stream));
    }
    return GPU_CALL(driver, synchronize, gpu->stream);
}

/* Without `driver`, the card is out of reach, and only the host's memory is freed. */
static void move_out(const aotc_driver *driver, aotc_resident *shared) {
    for (int32_t i = 0; driver && i < shared->program->weight_count; i++)
        if (shared->weights[i]) driver->deallocate(shared->weights[i]);
    if (driver && shared->module) driver->unload_module(shared->module);
    free(shared->code_copy);
    free(shared);
}

static aotc_status share_or_move_in(aotc_gpu *gpu) {
    const aotc_program *program = gpu->context->program;
    aotc_resident *shared = residents;
    while (shared && !(shared->program == program && shared->library == gpu->driver.library &&
                       shared->number == gpu->card.number && shared->forks == aotc_fork_count()))
        shared = shared->next;
    if (!shared) {
        size_t pointers = (size_t)(program->kernel_count + program->weight_count);
        size_t bytes = sizeof *shared + pointers * sizeof(void *);
        if (!(shared = calloc(1, bytes))) return aotc_out_of_memory(bytes);
        *shared = (aotc_resident){residents, program, gpu->driver.library, gpu->card.number,
                                  .forks = aotc_fork_count(),
                                  .weights = shared->kernels + program->kernel_count};
        aotc_status status = move_in(gpu, shared);
        if (status) {
            if (gpu->own_stream) gpu->driver.destroy_stream(gpu->own_stream);
            gpu->own_stream = NULL;
            move_out(&gpu->driver, shared);
            return status;
        }
        residents = shared;
    }
    shared->users++;
    gpu->shared = shared;
    return AOTC_OK;
}

static aotc_status settle_on_card(aotc_gpu *gpu) {
    aotc_context *context = gpu->context;
    aotc_lock(aotc_global_lock());
    aotc_status status = share_or_move_in(gpu);
    aotc_unlock(aotc_global_lock());
    AOTC_TRY(status);
    context->info.device = gpu->card.number;
    context->run.weights = gpu->shared->weights;
    AOTC_TRY(create_stream(gpu));
    return aotc_gpu_allocate(context, sizeof(int32_t), (void **)&context->run.fault);
}

static aotc_status try_card(aotc_gpu *gpu) {
    const aotc_driver *driver = &gpu->driver;
    AOTC_TRY(driver->vendor->acquire(driver, gpu->context->program, &gpu->card));
    aotc_status status = driver->vendor->enter(driver, &gpu->card);
    if (!status) {
        status = settle_on_card(gpu);
        driver->vendor->leave(driver, &gpu->card);
    }
    if (!gpu->shared) driver->vendor->release(driver, &gpu->card);
    return status;
}

static aotc_status refuse_cards(const aotc_gpu *gpu, const int *devices, int count) {
    char last_refusal[256] = {0};
    strncpy(last_refusal, aotc_message(), sizeof last_refusal - 1);
    aotc_fail(AOTC_UNAVAILABLE, "this bundle was built for another card, %s:", gpu->context->program->target);
    for (int number = 0; number < count; number++) {
        if (gpu->wanted_card >= 0 && number != gpu->wanted_card) continue;
        char name[256] = {0};
        bool is_named = !gpu->driver.device_name(name, sizeof name - 1, devices[number]) && *name;
        aotc_append("%s card %d is %s", gpu->wanted_card < 0 && number ? "," : "", number,
                    is_named ? name : "unnamed");
        gpu->driver.vendor->append_target(&gpu->driver, devices[number]);
    }
    aotc_append("\n  Build it with the --target that `aotc targets` shows for your card.\n  (%s)",
                last_refusal);
    return AOTC_UNAVAILABLE;
}

/* Only loading the code tells for sure whether a card takes it, so this tries them from the largest down. */
static aotc_status choose_card(void *argument) {
    aotc_gpu *gpu = argument;
    const aotc_driver *driver = &gpu->driver;
    int count = 0, devices[MOST_CARDS], units[MOST_CARDS];
    AOTC_TRY(driver->vendor->count_cards(driver, &count));
    if (count > MOST_CARDS) count = MOST_CARDS;
    if (gpu->wanted_card >= count)
        return aotc_fail(AOTC_INVALID_ARGUMENT, "there is no card %d: this machine's are numbered 0 to %d",
                         gpu->wanted_card, count - 1);

    for (int number = 0; number < count; number++) {
        units[number] = -1; /* not to be tried */
        if (gpu->wanted_card >= 0 && number != gpu->wanted_card) continue;
        AOTC_TRY(GPU_CALL(driver, find_device, &devices[number], number));
        AOTC_TRY(GPU_CALL(driver, device_attribute, &units[number], driver->vendor->compute_units,
                          devices[number]));
    }
    for (;;) {
        int best = 0;
        for (int number = 1; number < count; number++)
            if (units[number] > units[best]) best = number;
        if (units[best] < 0) return refuse_cards(gpu, devices, count);
        units[best] = -1;
        gpu->card = (aotc_card){.number = best, .device = devices[best]};
        aotc_status status = try_card(gpu);
        if (status != AOTC_UNAVAILABLE) return status;
    }
}

aotc_status aotc_gpu_open(aotc_context *context, const aotc_options *options, const aotc_vendor *vendor) {
    aotc_gpu *gpu = context->device = calloc(1, sizeof *gpu);
    if (!gpu) return aotc_out_of_memory(sizeof *gpu);
    gpu->context = context, gpu->wanted_card = options->device - 1, gpu->driver.vendor = vendor;
    context->run.fault = NULL;
    return aotc_driver_search(&gpu->driver, options->driver_path, choose_card, gpu);
}

aotc_status aotc_gpu_enter(aotc_context *context) {
    aotc_gpu *gpu = context->device;
    if (gpu->shared->forks != aotc_fork_count())
        return aotc_fail(AOTC_DEVICE_ERROR, "a GPU context cannot be used in the child of a fork\n"
                                            "  Fork first, and open the model in the child.");
    return gpu->driver.vendor->enter(&gpu->driver, &gpu->card);
}

static void stop_sharing(const aotc_driver *driver, aotc_resident *shared) {
    aotc_lock(aotc_global_lock());
    if (--shared->users == 0) {
        aotc_resident **link = &residents;
        while (*link != shared) link = &(*link)->next;
        *link = shared->next;
        move_out(driver, shared);
    }
    aotc_unlock(aotc_global_lock());
}

void aotc_gpu_close(aotc_context *context) {
    aotc_gpu *gpu = context->device;
    if (gpu && gpu->shared) {
        const aotc_driver *driver = aotc_gpu_enter(context) ? NULL : &gpu->driver;
        if (driver) {
            aotc_gpu_release(context, context->run.fault); /* which waits for a run that was left running */
            if (gpu->staging) driver->deallocate_pinned(gpu->staging);
            if (gpu->event) driver->destroy_event(gpu->event);
            if (gpu->own_stream) driver->destroy_stream(gpu->own_stream);
        }
        aotc_gpu_forget_batches(gpu, driver);
        stop_sharing(driver, gpu->shared);
        if (driver) {
            driver->vendor->leave(driver, &gpu->card);
            driver->vendor->release(driver, &gpu->card);
        }
    }
    free(gpu);
    context->device = NULL;
}
