// The instruction set: what the opcode tables say, and the decoded form in which code executes.
#pragma once

#include "types.h"

typedef struct Wave Wave;
typedef struct Instruction Instruction;

// RDNA2 stands for RDNA1 too. The first two have waves of 64.
typedef enum : u8 { GCN, CDNA, RDNA2, RDNA3, RDNA4, ISA_COUNT } Isa;

// Opcode spaces. VOP1, VOP2 and VOPC opcodes go by their numbers in VOP3.
typedef enum : u8 {
    SOP1, SOP2, SOPC, SOPK, SOPP, SMEM, VOP3, VOP3P, DS, FLAT, GLOBAL, SCRATCH, MUBUF, FORMAT_COUNT
} Format;
enum { VOP2_BASE = 256, VOP1_BASE = 384, MAX_OPCODES = 1024 };
// The tables have RDNA2's numbers, and this for an opcode that only other generations have.
enum { ELSEWHERE = MAX_OPCODES - 1 };

// Arithmetic sees U16, I16 and F16 widened to 32 bits, and F16_BITS as it is.
typedef enum : u8 {
    NONE, U8, I8, U16, I16, F16, F16_BITS, U32, I32, F32, I16X2, F16X2, U64, I64, F64, B96, B128, B256, B512
} Type;
#define MASK_TYPE (LANES == 64 ? U64 : U32)

INLINE u32 type_bytes(Type type) {
    static const u8 bytes[] = {
        [U8] = 1,  [I8] = 1,  [U16] = 2, [I16] = 2,   [F16] = 2,   [F16_BITS] = 2,
        [U32] = 4, [I32] = 4, [F32] = 4, [I16X2] = 4, [F16X2] = 4, [U64] = 8,
        [I64] = 8, [F64] = 8, [B96] = 12, [B128] = 16, [B256] = 32, [B512] = 64,
    };
    return bytes[type];
}
INLINE u32 type_words(Type type) { return (type_bytes(type) + 3) / 4; }

typedef enum : u32 {
    READS_MASK = 1 << 0,   // a carry or a condition comes in, one bit a lane
    WRITES_MASK = 1 << 1,  // and one goes out
    WRITES_EXEC = 1 << 2,  // EXEC takes the result
    ACCUMULATES = 1 << 3,  // the destination is the third source too
    LITERAL_B = 1 << 4,    // the second source is a literal, and the encoded one comes third
    LITERAL_C = 1 << 5,    // the last source is a literal
    SCALAR_RESULT = 1 << 6,
    PACKED = 1 << 7,       // works on both halves of a register
    MIXED = 1 << 8,        // each source is an f32 or an f16, as the encoding says
    HIGH_HALF = 1 << 9,    // the data is in bits 16 and up
    KEEPS_HALF = 1 << 10,  // a load leaves the other half of its register alone
    TWO_OFFSETS = 1 << 11, // an LDS access to two places
    STRIDE_64 = 1 << 12,   // whose offsets count in 64 elements
    SETS_SCC = 1 << 13,    // to whether the result is other than zero
    BRANCHES = 1 << 14,
    PERMUTES = 1 << 15,    // op_sel says what a read of an inactive lane gives
    MATRIX = 1 << 16,
    TWO_WORDS = 1 << 17,   // works on both registers of a pair
} Traits;

// Executes an instruction and returns the next, or NULL where the wave stops for now.
typedef const Instruction *Handler(Wave *wave, const Instruction *instruction);

// The three kinds of arithmetic.
typedef u64 ScalarFunction(u64 a, u64 b, u64 old, bool *scc);
typedef Mask LaneFunction(Row *result, const Row *a, const Row *b, const Row *c, Mask flags);
typedef u64 AtomicFunction(u64 old, u64 value, u64 expected);

typedef struct {
    const char *name;
    Format format;
    u16 code;
    Handler *execute;
    Type result, source[3];
    Traits traits;
    union {
        ScalarFunction *scalar;
        LaneFunction *lanewise;
        AtomicFunction *atomic;
    };
    LaneFunction *saturating; // replaces `lanewise` under the clamp modifier
    u8 relations;             // for which a comparison holds
} Opcode;

// Each ends with an entry that has no name.
extern const Opcode scalar_opcodes[], control_opcodes[], vector_opcodes[], cross_lane_opcodes[],
    access_opcodes[], matrix_opcodes[];

// Each gives NULL for what is not emulated.
const Opcode *opcode_numbered(Isa isa, Format format, u32 code);
const Opcode *opcode_named(const char *name);

// Operand numbers.
enum {
    VCC = 106, M0 = 124, NULL_REGISTER = 125, EXEC = 126, SGPR_COUNT = 128,
    VCCZ = 251, EXECZ = 252, SCC = 253,
    VGPR_COUNT = 256,
    // After those come CDNA's accumulators, or else one that the decoder may use.
    FIRST_AGPR = VGPR_COUNT, SPARE_VGPR = VGPR_COUNT, ROW_COUNT = LANES == 64 ? 2 * VGPR_COUNT : VGPR_COUNT + 1,
};

// The high words of flat addresses that lead into LDS and into scratch memory.
enum : u32 { LDS_APERTURE = 0x10000, SCRATCH_APERTURE = 0x20000 };

typedef enum : u8 { ABSENT, CONSTANT, SGPR, CONDITION, VGPR } Kind;
typedef enum : u8 { FILL_ZERO, FILL_SIGN, FILL_PRESERVE } Fill; // for the bits outside a field

typedef struct {
    Kind kind;
    Type type;
    u16 index;
    u8 shift, width; // the field of the register; a width of 0 means all of it
    Fill fill;
    u8 high_shift; // where a packed operation finds its second half
    bool abs : 1, neg : 1, high_neg : 1;
    bool modified : 1; // needs more than a plain read or write
    u64 constant;
} Operand;

// Data-parallel primitives: the first source comes from another lane.
typedef struct {
    enum : u8 { NO_DPP, DPP16, DPP8 } kind;
    bool fetch_inactive, zero_invalid;
    u32 control;
    Mask enabled;
} Dpp;

// A memory instruction's sources are its address, its data, and what an atomic expects to find.
struct Instruction {
    Handler *execute;
    LaneFunction *lanewise;
    Operand result, source[3];
    Operand mask_in, mask_out;
    Operand base; // the scalar part of an address
    const Opcode *opcode;
    i32 offset, second_offset; // or a branch's distance, in instructions once the program is linked
    Dpp dpp;
    bool clamp;
    bool is_sequel; // a further part of the instruction before
    u8 size;     // in words
    u32 address; // in the code object
};

enum { MAX_INSTRUCTION_WORDS = 3, MAX_PARTS = 3 };

// What cannot be executed decodes to an instruction that has no opcode, and faults if it is reached.
// A dual instruction has several parts; this returns how many.
u32 decode(Isa isa, const u32 words[static MAX_INSTRUCTION_WORDS], Instruction parts[static MAX_PARTS]);

// Writes the mnemonic, the results and the sources, without their modifiers.
void disassemble(const Instruction *instruction, char *text, size_t size);

Handler execute_unknown, execute_vector, execute_packed, execute_two_words, execute_on_scalars;

// Picks the quickest handler that serves a decoded vector instruction.
void specialize_vector(Instruction *instruction);

// The lane that `lane` reads; negative where there is none.
int dpp_source_lane(const Dpp *dpp, u32 lane);
bool dpp_is_valid(u32 control);

// The C type in which a table's expression sees an operand.
#define VALUE(type) VALUE_##type
typedef u32 VALUE_NONE, VALUE_U16, VALUE_F16_BITS, VALUE_U32, VALUE_I16X2, VALUE_F16X2;
typedef i32 VALUE_I16, VALUE_I32;
typedef f32 VALUE_F16, VALUE_F32;
typedef u64 VALUE_U64;
typedef i64 VALUE_I64;
typedef f64 VALUE_F64;
