/* What is particular to AMD's cards and HIP. */
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

static const char *hip_error_text(const aotc_driver *driver, int error) {
    return ((const char *(*)(int))(void *)driver->hip_error_text)(error);
}

static aotc_status hip_count_cards(const aotc_driver *driver, int *count) {
    int error = driver->count_devices(count);
    if (error == GPU_NO_DEVICE || (!error && *count == 0)) return aotc_explain_no_amd_card();
    return aotc_driver_status(driver, offsetof(aotc_driver, count_devices), error);
}

/* The properties' layout differs between versions, but in each one string after the name starts with "gfx". */
static void hip_append_target(const aotc_driver *driver, int device) {
    enum { NAME_BYTES = 256, ROOM = 4096 };
    int (*get_properties)(void *, int) = aotc_library_symbol(driver->library, "hipGetDeviceProperties");
    char *text = get_properties ? calloc(1, ROOM) : NULL;
    bool is_known = text && !get_properties(text, device);
    for (int at = NAME_BYTES; is_known && at < ROOM - 16; at++) {
        if (strncmp(text + at, "gfx", 3)) continue;
        aotc_append(" (%.*s%s)", (int)strcspn(text + at, ":"), text + at,
                    aotc_variable("HSA_OVERRIDE_GFX_VERSION") ? ", as HSA_OVERRIDE_GFX_VERSION has it" : "");
        break;
    }
    free(text);
}

static aotc_status hip_acquire(const aotc_driver *driver, const aotc_program *program, aotc_card *card) {
    (void)driver, (void)program, (void)card;
    return AOTC_OK;
}

static void hip_release(const aotc_driver *driver, aotc_card *card) { (void)driver, (void)card; }

static aotc_status hip_enter(const aotc_driver *driver, aotc_card *card) {
    AOTC_TRY(GPU_CALL(driver, get_device, &card->callers_device));
    return GPU_CALL(driver, set_device, card->number);
}

static void hip_leave(const aotc_driver *driver, aotc_card *card) { driver->set_device(card->callers_device); }

/* Under HSA_OVERRIDE_GFX_VERSION=10.3.0 every RDNA2 card calls itself gfx1030, and refuses code that is
   marked for itself, though the instructions are the same. The mark is the low byte of ELF's e_flags. */
static aotc_status hip_load(const aotc_driver *driver, const aotc_program *program, void **module,
                            void **copy) {
    enum { E_FLAGS = 48, GFX1030 = 0x36 };
    aotc_status status = GPU_CALL(driver, load_module, module, program->code);
    if (status != AOTC_DEVICE_ERROR) return status;
    if (strncmp(program->target, "gfx103", 6) || program->code[E_FLAGS] == GFX1030) return AOTC_UNAVAILABLE;
    unsigned char *renamed = *copy = malloc(program->code_bytes);
    if (!renamed) return aotc_out_of_memory(program->code_bytes);
    memcpy(renamed, program->code, program->code_bytes);
    renamed[E_FLAGS] = GFX1030;
    return driver->load_module(module, renamed) ? AOTC_UNAVAILABLE : AOTC_OK;
}

#define HIP_SYMBOL(name, hip, ...) #hip "\0"

static const aotc_vendor amd = {
    .name = "AMD",
    .api = "HIP",
    .variable = "AOTC_HIP_LIBRARY",
#ifdef _WIN32
    .advice = "Install or update the Radeon driver (AMD Software: Adrenalin Edition), which brings it,\n"
              "  or set AOTC_HIP_LIBRARY to its path.",
    .libraries = (const char *const[]){"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll", NULL},
    .root_variable = "HIP_PATH",
#else
    .advice = "Install it (libamdhip64-5 on Debian and Ubuntu, hip-runtime-amd on Arch, or ROCm),\n"
              "  or set AOTC_HIP_LIBRARY to its path.",
    .libraries = (const char *const[]){"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", NULL},
    .root_variable = "ROCM_PATH",
    .root = "/opt/rocm",
#endif
    .symbols = GPU_FUNCTIONS(HIP_SYMBOL),
    .compute_units = HIP_COMPUTE_UNITS,
    .most_threads = UINT32_MAX,
    .error_text = hip_error_text,
    .count_cards = hip_count_cards,
    .append_target = hip_append_target,
    .acquire = hip_acquire,
    .release = hip_release,
    .enter = hip_enter,
    .leave = hip_leave,
    .load = hip_load,
};

static aotc_status hip_open(aotc_context *context, const aotc_options *options) {
    return aotc_gpu_open(context, options, &amd);
}

const aotc_backend aotc_hip_backend = AOTC_GPU_BACKEND(hip_open);
