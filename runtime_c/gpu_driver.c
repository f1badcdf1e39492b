/* Finds a vendor's library, and puts its errors into words. */
#include "gpu_driver.h"

#include <stdlib.h>
#include <string.h>

#include "message.h"
#include "system.h"

#ifdef _WIN32
#define LIBRARY_FOLDER "\\bin\\"
#else
#define LIBRARY_FOLDER "/lib/"
#endif

static const char *symbol_of(const aotc_driver *driver, size_t field) {
    const char *symbol = driver->vendor->symbols;
    for (; field; field -= sizeof(void *)) symbol += strlen(symbol) + 1;
    return symbol;
}

/* After these, every later call fails too. From 714 on they are the kinds of fault in a kernel. */
static bool means_lost(int error) {
    return error == GPU_DEINITIALIZED || error == GPU_BAD_MEMORY || error == GPU_ILLEGAL_ADDRESS ||
           error == GPU_TIMED_OUT || error == GPU_CONTEXT_DESTROYED ||
           (error >= 714 && error <= GPU_LAUNCH_FAILED);
}

aotc_status aotc_driver_status(const aotc_driver *driver, size_t field, int error) {
    if (!error) return AOTC_OK;
    const char *function = symbol_of(driver, field), *text = driver->vendor->error_text(driver, error);
    if (error == GPU_OUT_OF_MEMORY && field == offsetof(aotc_driver, allocate_pinned))
        return aotc_fail(AOTC_OUT_OF_MEMORY, "the host is out of memory, in %s", function);
    if (error == GPU_OUT_OF_MEMORY)
        return aotc_fail(AOTC_DEVICE_OUT_OF_MEMORY,
                         "the GPU is out of memory, in %s\n"
                         "  Use smaller inputs, or close other programs that use it.",
                         function);
    if (means_lost(error))
        return aotc_fail(AOTC_DEVICE_LOST,
                         "the GPU was lost, in %s: %s\n  The driver takes no more work: restart the program.",
                         function, text);
    return aotc_fail(AOTC_DEVICE_ERROR, "%s failed: %s", function, text);
}

const char *aotc_variable(const char *name) {
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

static aotc_status bind_functions(aotc_driver *driver, const char *path) {
    const aotc_vendor *vendor = driver->vendor;
    const char *graphs = aotc_variable("AOTC_GPU_GRAPHS");
    driver->has_graphs = !graphs || strcmp(graphs, "0");
    for (size_t field = 0; field < offsetof(aotc_driver, vendor); field += sizeof(void *)) {
        const char *symbol = symbol_of(driver, field);
        if (*symbol == '_') continue;
        void *function = aotc_library_symbol(driver->library, symbol);
        if (!function && field < offsetof(aotc_driver, begin_capture))
            return aotc_fail(AOTC_UNAVAILABLE, "%s is not a usable %s library: it lacks %s\n  %s", path,
                             vendor->api, symbol, vendor->advice);
        driver->has_graphs &= function != NULL;
        memcpy((char *)driver + field, &function, sizeof function);
    }
    return AOTC_OK;
}

aotc_status aotc_driver_search(aotc_driver *driver, const char *path, aotc_status (*use)(void *),
                               void *argument) {
    const aotc_vendor *vendor = driver->vendor;
    const char *why;
    if (path || (path = aotc_variable(vendor->variable))) {
        if (!(driver->library = aotc_library_open(path, &why)))
            return aotc_fail(AOTC_UNAVAILABLE, "the %s library %s could not be loaded: %s\n  %s",
                             vendor->api, path, why, vendor->advice);
        aotc_status status = bind_functions(driver, path);
        return status ? status : use(argument);
    }

    aotc_fail(AOTC_UNAVAILABLE, "no %s library was found, and an %s GPU needs one\n  %s\n  Looked for",
              vendor->api, vendor->name, vendor->advice);
    bool found = false;
    const char *roots[] = {aotc_variable(vendor->root_variable), "" /* the system's search */, vendor->root};
    for (size_t root = 0; root < sizeof roots / sizeof *roots; root++) {
        for (const char *const *name = vendor->libraries; roots[root] && *name; name++) {
            char place[1024];
            aotc_format(place, sizeof place, "%s%s%s", roots[root], *roots[root] ? LIBRARY_FOLDER : "", *name);
            if (!(driver->library = aotc_library_open(place, &why))) {
                /* A library that is there, but lacks one that it needs, has a message about that one. */
                if (!found) aotc_append(strncmp(why, place, strlen(place)) ? " %s (%s)" : " %s", place, why);
                continue;
            }
            found = true;
            aotc_status status = bind_functions(driver, place);
            if (!status) status = use(argument);
            if (status != AOTC_UNAVAILABLE) return status;
        }
    }
    return AOTC_UNAVAILABLE;
}
