// Instructions as text, for fault messages and for checking the decoder.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "isa.h"

static void format_operand(const Operand *operand, char *text, size_t size) {
    u32 first = operand->index, words = type_words(operand->type);
    char file = operand->kind != VGPR ? 's' : first < FIRST_AGPR ? 'v' : 'a';
    first %= FIRST_AGPR;
    const char *half = first % 2 ? "_hi" : "_lo";
    if (operand->kind == CONSTANT)
        snprintf(text, size, "0x%" PRIx64, words == 2 ? operand->constant : (u32)operand->constant);
    else if (operand->kind == CONDITION)
        snprintf(text, size, "%s", first == SCC ? "src_scc" : first == VCCZ ? "src_vccz" : "src_execz");
    else if (operand->kind == SGPR && first == M0)
        snprintf(text, size, "m0");
    else if (operand->kind == SGPR && (first / 2 == VCC / 2 || first / 2 == EXEC / 2))
        snprintf(text, size, "%s%s", first < EXEC ? "vcc" : "exec", words > 1 ? "" : half);
    else if (words > 1)
        snprintf(text, size, "%c[%u:%u]", file, first, first + words - 1);
    else
        snprintf(text, size, "%c%u", file, first);
}

void disassemble(const Instruction *instruction, char *text, size_t size) {
    snprintf(text, size, "%s", instruction->opcode ? instruction->opcode->name : "unknown");
    const Operand *operands[] = {&instruction->result,    &instruction->mask_out,  &instruction->source[0],
                                 &instruction->source[1], &instruction->source[2], &instruction->mask_in,
                                 &instruction->base};
    const char *separator = " ";
    for (size_t i = 0; i < LENGTH(operands); i++) {
        if (operands[i]->type == NONE)
            continue;
        char name[32];
        format_operand(operands[i], name, sizeof name);
        size_t length = strlen(text);
        snprintf(text + length, size - length, "%s%s", separator, name);
        separator = ", ";
    }
}
