#include "metadata.h"

#include <stdlib.h>
#include <string.h>

// MessagePack. After an error every read gives zero, so the callers check once, at the end.

typedef struct {
    const u8 *next, *end;
    bool failed;
} Reader;

typedef struct {
    enum { NUMBER, STRING, ARRAY, MAP } kind;
    u64 value; // or the number of bytes, items or pairs
    const char *text;
} Token;

static bool has_room(Reader *reader, u64 size) {
    reader->failed |= size > (u64)(reader->end - reader->next);
    return !reader->failed;
}

static u64 read_big_endian(Reader *reader, u32 size) {
    u64 value = 0;
    for (u32 i = 0; i < size && has_room(reader, 1); i++)
        value = value << 8 | *reader->next++;
    return value;
}

static Token read_header(Reader *reader) {
    u8 tag = read_big_endian(reader, 1);
    switch (tag) {
    case 0x00 ... 0x7f:
    case 0xe0 ... 0xff: return (Token){NUMBER, (i8)tag};
    case 0x80 ... 0x8f: return (Token){MAP, tag - 0x80};
    case 0x90 ... 0x9f: return (Token){ARRAY, tag - 0x90};
    case 0xa0 ... 0xbf: return (Token){STRING, tag - 0xa0};
    case 0xc0 ... 0xc3: return (Token){NUMBER, tag == 0xc3}; // nil, false and true
    case 0xca ... 0xd3: return (Token){NUMBER, read_big_endian(reader, 1 << tag % 4)};
    case 0xd9 ... 0xdb: return (Token){STRING, read_big_endian(reader, 1 << (tag - 0xd9))};
    case 0xdc ... 0xdd: return (Token){ARRAY, read_big_endian(reader, 2 << (tag - 0xdc))};
    case 0xde ... 0xdf: return (Token){MAP, read_big_endian(reader, 2 << (tag - 0xde))};
    }
    reader->failed = true;
    return (Token){};
}

static Token read_token(Reader *reader) {
    Token token = read_header(reader);
    if (token.kind != NUMBER && !has_room(reader, token.value))
        return (Token){};
    if (token.kind == STRING) {
        token.text = (const char *)reader->next;
        reader->next += token.value;
    }
    return token;
}

static Token expect(Reader *reader, int kind) {
    Token token = read_token(reader);
    reader->failed |= (int)token.kind != kind;
    return reader->failed ? (Token){.text = ""} : token;
}

static void skip_value(Reader *reader) {
    for (u64 pending = 1; pending && !reader->failed; pending--) {
        Token token = read_token(reader);
        pending += token.kind == MAP ? 2 * token.value : token.kind == ARRAY ? token.value : 0;
    }
}

static bool starts_with(Token token, const char *prefix) {
    return token.value >= strlen(prefix) && memcmp(token.text, prefix, strlen(prefix)) == 0;
}

static bool equals(Token token, const char *text) {
    return token.value == strlen(text) && starts_with(token, text);
}

static void read_string(Reader *reader, char **string) {
    Token token = expect(reader, STRING);
    free(*string);
    *string = strndup(token.text, token.value);
}

// Adds a zeroed item to an array, and returns it, or NULL.
static void *append(Reader *reader, void *array_address, u32 *count, size_t item_size) {
    u8 **array = array_address, *grown = realloc(*array, (*count + 1) * item_size);
    reader->failed |= !grown;
    if (!grown)
        return NULL;
    *array = grown;
    return memset(grown + (*count)++ * item_size, 0, item_size);
}

#define FOR_ITEMS(reader, kind) \
    for (u64 left_ = expect(reader, kind).value; left_ && !(reader)->failed; left_--)

// The AMDHSA schema

static void read_argument(Reader *reader, KernelInfo *kernel) {
    Argument *argument = append(reader, &kernel->arguments, &kernel->argument_count, sizeof(Argument));
    FOR_ITEMS(reader, MAP) {
        Token key = expect(reader, STRING);
        if (equals(key, ".offset"))
            argument->offset = expect(reader, NUMBER).value;
        else if (equals(key, ".size"))
            argument->size = expect(reader, NUMBER).value;
        else if (equals(key, ".value_kind"))
            argument->hidden = starts_with(expect(reader, STRING), "hidden_");
        else
            skip_value(reader);
    }
}

static void read_kernel(Reader *reader, Metadata *metadata) {
    KernelInfo *kernel = append(reader, &metadata->kernels, &metadata->count, sizeof(KernelInfo));
    if (!kernel)
        return;
    FOR_ITEMS(reader, MAP) {
        Token key = expect(reader, STRING);
        if (equals(key, ".name")) {
            read_string(reader, &kernel->name);
        } else if (equals(key, ".symbol")) {
            read_string(reader, &kernel->symbol);
        } else if (equals(key, ".args")) {
            FOR_ITEMS(reader, ARRAY) read_argument(reader, kernel);
        } else if (equals(key, ".kernarg_segment_size")) {
            kernel->kernarg_size = expect(reader, NUMBER).value;
        } else if (equals(key, ".max_flat_workgroup_size")) {
            kernel->max_workgroup_size = expect(reader, NUMBER).value;
        } else if (equals(key, ".reqd_workgroup_size")) {
            reader->failed |= expect(reader, ARRAY).value != 3;
            for (u32 axis = 0; axis < 3; axis++)
                kernel->required_workgroup_size[axis] = expect(reader, NUMBER).value;
        } else if (equals(key, ".uses_dynamic_stack")) {
            kernel->uses_dynamic_stack = expect(reader, NUMBER).value;
        } else {
            skip_value(reader);
        }
    }
    reader->failed |= !kernel->name || !kernel->symbol;
    for (u32 i = 0; i < kernel->argument_count; i++)
        reader->failed |= (u64)kernel->arguments[i].offset + kernel->arguments[i].size > kernel->kernarg_size;
}

Status parse_metadata(Metadata *metadata, const u8 *note, size_t size) {
    Reader reader = {note, note + size, false};
    FOR_ITEMS(&reader, MAP) {
        if (equals(expect(&reader, STRING), "amdhsa.kernels"))
            FOR_ITEMS(&reader, ARRAY) read_kernel(&reader, metadata);
        else
            skip_value(&reader);
    }
    return reader.failed ? fail(INVALID_IMAGE, "the code object's metadata is malformed") : SUCCESS;
}

void free_metadata(Metadata *metadata) {
    for (KernelInfo *kernel = metadata->kernels; kernel < metadata->kernels + metadata->count; kernel++) {
        free(kernel->name);
        free(kernel->symbol);
        free(kernel->arguments);
    }
    free(metadata->kernels);
}
