#include "hip_driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"
#include "system.h"

aotc_status aotc_hip_status(const aotc_hip *hip, const char *function, int error) {
    if (!error) return AOTC_OK;
    if (error == HIP_OUT_OF_MEMORY)
        return aotc_fail(AOTC_DEVICE_OUT_OF_MEMORY,
                         "the GPU is out of memory, in %s\n"
                         "  Use smaller inputs, or close other programs that use it.",
                         function);
    return aotc_fail(AOTC_DEVICE_ERROR, "%s failed: %s", function, hip->hipGetErrorString(error));
}

static aotc_status bind_functions(aotc_hip *hip, const char *path) {
#define HIP_SYMBOL(name, ...) {#name, offsetof(aotc_hip, name)},
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {HIP_SYMBOL(hipGetErrorString, ) HIP_FUNCTIONS(HIP_SYMBOL)};
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *function = aotc_library_symbol(hip->library, symbols[i].name);
        if (!function)
            return aotc_fail(AOTC_UNAVAILABLE, "%s is not a usable HIP library: it lacks %s\n  %s", path,
                             symbols[i].name, aotc_hip_advice);
        memcpy((char *)hip + symbols[i].offset, &function, sizeof function);
    }
    return AOTC_OK;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

aotc_status aotc_hip_search(const char *path, aotc_hip *hip, aotc_status (*use)(void *), void *argument) {
    const char *why;
    if (path || (path = variable("AOTC_HIP_LIBRARY"))) {
        if (!(hip->library = aotc_library_open(path, &why)))
            return aotc_fail(AOTC_UNAVAILABLE, "the HIP library %s could not be loaded: %s\n  %s", path, why,
                             aotc_hip_advice);
        aotc_status status = bind_functions(hip, path);
        return status ? status : use(argument);
    }

    aotc_fail(AOTC_UNAVAILABLE, "no HIP library was found, and an AMD GPU needs one\n  %s\n  Looked for",
              aotc_hip_advice);
    bool found = false;
    const char *roots[] = {variable("ROCM_PATH"), "" /* the system's own search */, "/opt/rocm"};
    for (size_t root = 0; root < sizeof roots / sizeof *roots; root++) {
        for (const char *const *name = aotc_hip_names; roots[root] && *name; name++) {
            char place[1024];
            snprintf(place, sizeof place, "%s%s%s", roots[root], *roots[root] ? "/lib/" : "", *name);
            if (!(hip->library = aotc_library_open(place, &why))) {
                /* A library that is there, but lacks one that it needs, has a message about that one. */
                if (!found) aotc_append(strncmp(why, place, strlen(place)) ? " %s (%s)" : " %s", place, why);
                continue;
            }
            found = true;
            aotc_status status = bind_functions(hip, place);
            if (!status) status = use(argument);
            if (status != AOTC_UNAVAILABLE) return status;
        }
    }
    return AOTC_UNAVAILABLE;
}

void aotc_hip_append_card(const aotc_hip *hip, int device) {
    _Alignas(8) char text[4096] = {0};
    aotc_append("%s", hip->hipDeviceGetName(text, 256, device) || !*text ? "unnamed" : text);

    /* The properties' layout differs between versions, but in each one string starts with "gfx". */
    int (*get_properties)(void *, int) = aotc_library_symbol(hip->library, "hipGetDeviceProperties");
    if (!get_properties || get_properties(text, device)) return;
    for (const char *field = text + 256; field < text + sizeof text - 16; field++) {
        if (strncmp(field, "gfx", 3)) continue;
        aotc_append(" (%.*s)", (int)strcspn(field, ":"), field);
        return;
    }
}
