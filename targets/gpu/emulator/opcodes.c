// Finds an opcode by its number in an instruction set, or by its name.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "isa.h"

enum { NAME_SLOTS = 4096, LONGEST_NAME = 48 };

static const Opcode *by_number[ISA_COUNT][FORMAT_COUNT][MAX_OPCODES];
static const Opcode *by_name[NAME_SLOTS];

static const Opcode **slot_of(const char *name) {
    u32 slot = 0;
    for (const char *letter = name; *letter; letter++)
        slot = slot * 131 + *letter;
    while (by_name[slot %= NAME_SLOTS] && strcmp(by_name[slot]->name, name) != 0)
        slot++;
    return &by_name[slot];
}

static void assign(Isa isa, Format format, u32 code, const char *name) {
    by_number[isa][format][code] = *slot_of(name);
    if (isa == GCN || isa == RDNA3)
        assign(isa + 1, format, code, name);
}

// The other kinds of memory number their opcodes as the global one does.
static void assign_run(Isa isa, Format format, u32 code, const char *names) {
    char name[LONGEST_NAME], other[LONGEST_NAME + 8];
    for (int length; sscanf(names, "%47s%n", name, &length) == 1; names += length, code++) {
        assign(isa, format, code, name);
        static const char *const prefixes[] = {[FLAT] = "flat", [SCRATCH] = "scratch", [MUBUF] = "buffer"};
        for (Format kind = FLAT; format == GLOBAL && kind <= MUBUF; kind++) {
            snprintf(other, sizeof other, "%s%s", prefixes[kind] ?: "global", strchr(name, '_') ?: "");
            assign(isa, kind, code, other);
        }
    }
}

static void index_opcodes(void) {
    const Opcode *tables[] = {scalar_opcodes,     control_opcodes, vector_opcodes,
                              cross_lane_opcodes, access_opcodes,  matrix_opcodes};
    for (size_t table = 0; table < LENGTH(tables); table++) {
        for (const Opcode *opcode = tables[table]; opcode->name; opcode++) {
            *slot_of(opcode->name) = opcode;
            if (opcode->code != ELSEWHERE)
                by_number[RDNA2][opcode->format][opcode->code] = opcode;
        }
    }
#define NUMBERS(...) assign_run(__VA_ARGS__);
#include "numbers.def"
}

static pthread_once_t indexed = PTHREAD_ONCE_INIT;

const Opcode *opcode_numbered(Isa isa, Format format, u32 code) {
    pthread_once(&indexed, index_opcodes);
    return by_number[isa][format][code];
}

const Opcode *opcode_named(const char *name) {
    pthread_once(&indexed, index_opcodes);
    return *slot_of(name);
}
