#include "devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_COMPUTE_UNITS = 40 };

thread_local const char *assumed_devices;

// Counts the cards, and fills in `device` if the list has the one with its ordinal.
static Status parse_devices(Device *device, int *count) {
    const char *list = getenv("AOTC_EMULATOR_DEVICES");
    *count = 0;
    for (const char *rest = list ?: assumed_devices ?: "gfx1031"; *rest; rest += *rest == ',') {
        Device card = {.ordinal = *count, .compute_units = DEFAULT_COMPUTE_UNITS};
        int length = 0;
        sscanf(rest, "%15[a-z0-9_]%n:%5d%n", card.processor, &length, &card.compute_units, &length);
        rest += length;
        if (length == 0 || (*rest && *rest != ',') || card.compute_units < 1)
            return fail(INVALID_VALUE,
                        "AOTC_EMULATOR_DEVICES is \"%s\"; it takes a list like gfx1036:2,gfx1031", list);
        if ((*count)++ == device->ordinal)
            *device = card;
    }
    return *count ? SUCCESS : fail(NO_DEVICE, "AOTC_EMULATOR_DEVICES lists no card");
}

Status count_devices(int *count) { return parse_devices(&(Device){}, count); }

Status find_device(int ordinal, Device *device) {
    int count;
    *device = (Device){.ordinal = ordinal};
    TRY(parse_devices(device, &count));
    if (ordinal < 0 || ordinal >= count)
        return fail(INVALID_DEVICE, "there is no device %d among %d", ordinal, count);
    return SUCCESS;
}

const char *processor_name(u32 machine) {
    static const char *const names[256] = {
        [0x2c] = "gfx900",  [0x2f] = "gfx906",  [0x3f] = "gfx90a",  [0x4c] = "gfx942",  [0x33] = "gfx1010",
        [0x34] = "gfx1011", [0x35] = "gfx1012", [0x36] = "gfx1030", [0x37] = "gfx1031", [0x38] = "gfx1032",
        [0x39] = "gfx1033", [0x3e] = "gfx1034", [0x3d] = "gfx1035", [0x45] = "gfx1036", [0x41] = "gfx1100",
        [0x46] = "gfx1101", [0x47] = "gfx1102", [0x44] = "gfx1103", [0x43] = "gfx1150", [0x4a] = "gfx1151",
        [0x55] = "gfx1152", [0x58] = "gfx1153", [0x48] = "gfx1200", [0x4e] = "gfx1201",
    };
    return machine < LENGTH(names) && names[machine] ? names[machine] : "an unknown processor";
}

Status find_isa(const char *processor, Isa *isa) {
    static const char *const prefixes[][2] = {[GCN] = {"gfx900", "gfx906"}, [CDNA] = {"gfx90a", "gfx942"},
                                              [RDNA2] = {"gfx101", "gfx103"}, [RDNA3] = {"gfx110", "gfx115"},
                                              [RDNA4] = {"gfx120", "gfx120"}};
    for (*isa = 0; *isa < ISA_COUNT; ++*isa) {
        bool matches = !strncmp(processor, prefixes[*isa][0], 6) || !strncmp(processor, prefixes[*isa][1], 6);
        if (matches && (*isa < RDNA2) == (LANES == 64))
            return SUCCESS;
    }
    return fail(NOT_SUPPORTED, "%s is not emulated by the library for waves of %d", processor, LANES);
}
