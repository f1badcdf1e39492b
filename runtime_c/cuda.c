/* What is particular to NVIDIA's cards and the CUDA driver. The code is PTX, which the driver compiles. */
#include "gpu.h"

static const char *cuda_error_text(const aotc_driver *driver, int error) {
    const char *text = NULL;
    return driver->cuda_error_text(error, &text) || !text ? "an unknown error" : text;
}

static aotc_status cuda_count_cards(const aotc_driver *driver, int *count) {
    int error = driver->initialize(0);
    if (!error) error = driver->count_devices(count);
    if (error == GPU_NO_DEVICE || error == CUDA_STUB_LIBRARY || (!error && *count == 0))
        return aotc_fail(AOTC_UNAVAILABLE,
                         "no NVIDIA GPU was found\n"
                         "  Check nvidia-smi and CUDA_VISIBLE_DEVICES. A container needs --gpus all.");
    if (!error) return AOTC_OK;
    return aotc_fail(AOTC_UNAVAILABLE,
                     "the NVIDIA driver does not start: %s\n"
                     "  Check nvidia-smi. After an update of the driver, restart the machine.",
                     cuda_error_text(driver, error));
}

/* As in the name of a target: 86 for sm_86. */
static aotc_status capability_of(const aotc_driver *driver, int device, int *capability) {
    int major, minor;
    AOTC_TRY(GPU_CALL(driver, device_attribute, &major, CUDA_MAJOR, device));
    AOTC_TRY(GPU_CALL(driver, device_attribute, &minor, CUDA_MINOR, device));
    *capability = 10 * major + minor;
    return AOTC_OK;
}

static void cuda_append_target(const aotc_driver *driver, int device) {
    int major, minor;
    if (!driver->device_attribute(&major, CUDA_MAJOR, device) &&
        !driver->device_attribute(&minor, CUDA_MINOR, device))
        aotc_append(" (sm_%d%d)", major, minor);
}

/* The primary context is the one that the CUDA runtime and PyTorch use, so their pointers are valid here. */
static aotc_status cuda_acquire(const aotc_driver *driver, const aotc_program *program, aotc_card *card) {
    int capability, needed = 0;
    for (const char *digit = program->target + 3; *digit; digit++) needed = 10 * needed + *digit - '0';
    AOTC_TRY(capability_of(driver, card->device, &capability));
    if (capability < needed) return aotc_fail(AOTC_UNAVAILABLE, "PTX runs on its own target and later ones");
    return GPU_CALL(driver, retain_context, &card->context, card->device);
}

static void cuda_release(const aotc_driver *driver, aotc_card *card) { driver->release_context(card->device); }

static aotc_status cuda_enter(const aotc_driver *driver, aotc_card *card) {
    return GPU_CALL(driver, push_context, card->context);
}

static void cuda_leave(const aotc_driver *driver, aotc_card *card) {
    void *context = card->context;
    driver->pop_context(&context);
}

static aotc_status cuda_load(const aotc_driver *driver, const aotc_program *program, void **module,
                             void **copy) {
    (void)copy;
    int error = driver->load_module(module, program->code);
    if (error == CUDA_PTX_TOO_NEW)
        return aotc_fail(AOTC_DEVICE_ERROR,
                         "the NVIDIA driver is too old for %s\n  Update it, or build for an earlier target.",
                         program->target);
    return aotc_driver_status(driver, offsetof(aotc_driver, load_module), error);
}

#define CUDA_SYMBOL(name, hip, cuda, ...) #cuda "\0"

static const aotc_vendor nvidia = {
    .name = "NVIDIA",
    .api = "CUDA",
    .variable = "AOTC_CUDA_LIBRARY",
    .advice = "Install NVIDIA's driver, which brings it (no toolkit is needed),\n"
              "  or set AOTC_CUDA_LIBRARY to its path.",
#ifdef _WIN32
    .libraries = (const char *const[]){"nvcuda.dll", NULL},
#else
    .libraries = (const char *const[]){"libcuda.so.1", NULL},
#endif
    .symbols = GPU_FUNCTIONS(CUDA_SYMBOL),
    .compute_units = CUDA_COMPUTE_UNITS,
    .most_threads = UINT64_MAX,
    .error_text = cuda_error_text,
    .count_cards = cuda_count_cards,
    .append_target = cuda_append_target,
    .acquire = cuda_acquire,
    .release = cuda_release,
    .enter = cuda_enter,
    .leave = cuda_leave,
    .load = cuda_load,
};

static aotc_status cuda_open(aotc_context *context, const aotc_options *options) {
    return aotc_gpu_open(context, options, &nvidia);
}

const aotc_backend aotc_cuda_backend = AOTC_GPU_BACKEND(cuda_open);
