#include "program.h"

#include <stdlib.h>
#include <string.h>

const Instruction *instruction_at(const Program *program, u64 address) {
    size_t low = 0, high = program->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (program->instructions[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    const Instruction *found = &program->instructions[low];
    return low < program->count && found->address == address ? found : NULL;
}

// Turns distances in words into distances in instructions.
static void link_branches(Program *program) {
    Instruction *end = program->instructions + program->count;
    for (Instruction *branch = program->instructions; branch < end; branch++) {
        if (!branch->opcode || !(branch->opcode->traits & BRANCHES))
            continue;
        const Instruction *target = instruction_at(program, branch->address + 4 + 4 * (i64)branch->offset);
        branch->offset = (target ? target : end) - branch;
    }
}

Status decode_program(Program *program, u32 start, u32 size) {
    program->instructions = malloc((size / 8 * MAX_PARTS + MAX_PARTS + 1) * sizeof(Instruction));
    if (!program->instructions)
        return fail(OUT_OF_MEMORY, "no memory to decode %u bytes of code", size);
    u32 end = start + size;
    for (u32 address = start; address + 4 <= end;) {
        u32 words[MAX_INSTRUCTION_WORDS] = {};
        memcpy(words, program->image + address, MIN(sizeof words, end - address));
        Instruction *parts = &program->instructions[program->count];
        u32 count = decode(program->isa, words, parts);
        for (u32 i = 0; i < count; i++)
            parts[i].address = address;
        program->count += count;
        address += 4 * parts->size;
    }
    program->instructions[program->count] = (Instruction){.execute = execute_unknown, .address = end};
    link_branches(program);
    return SUCCESS;
}
