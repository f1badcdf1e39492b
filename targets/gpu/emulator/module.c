// HIP's interface gives no size for a code object, so the file's own offsets have to be trusted.
#include "module.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    MACHINE_AMDGPU = 224,
    ABI_VERSION_4 = 2,
    NOTE_METADATA = 32,
    RELOCATION_ABSOLUTE = 3,
    RELOCATION_RELATIVE = 13,
    MAX_IMAGE_SIZE = 1 << 30,
};

static Module *modules;

// The file may lie at any address, so each record is copied out.
#define RECORD(Type, file, table, index) \
    (*(Type *)memcpy(&(Type){}, (const u8 *)(file) + (table) + (index) * sizeof(Type), sizeof(Type)))

static Elf64_Ehdr header_of(const u8 *file) { return RECORD(Elf64_Ehdr, file, 0, 0); }
static Elf64_Phdr segment_of(const u8 *file, u32 i) {
    return RECORD(Elf64_Phdr, file, header_of(file).e_phoff, i);
}
static Elf64_Shdr section_of(const u8 *file, u32 i) {
    return RECORD(Elf64_Shdr, file, header_of(file).e_shoff, i);
}

static Status check_header(const u8 *file, const Device *device) {
    if (strncmp((const char *)file, ELFMAG, SELFMAG) != 0)
        return fail(INVALID_IMAGE, "the image is not an ELF file");
    Elf64_Ehdr header = header_of(file);
    if (header.e_machine != MACHINE_AMDGPU || header.e_type != ET_DYN)
        return fail(INVALID_IMAGE, "the image is not a linked AMD GPU code object");
    const char *processor = processor_name(bits(header.e_flags, 0, 8));
    if (strcmp(processor, device->processor) != 0)
        return fail(NO_BINARY_FOR_GPU, "the code is for %s, and the device is a %s", processor,
                    device->processor);
    if (header.e_ident[EI_ABIVERSION] != ABI_VERSION_4)
        return fail(INVALID_IMAGE, "the code object has version %d, not 4",
                    header.e_ident[EI_ABIVERSION] + 2);
    return SUCCESS;
}

static Status map_segments(Module *module, const u8 *file, const Device *device) {
    u64 size = 1;
    for (u32 i = 0; i < header_of(file).e_phnum; i++) {
        Elf64_Phdr segment = segment_of(file, i);
        if (segment.p_type != PT_LOAD)
            continue;
        if (segment.p_vaddr > MAX_IMAGE_SIZE || segment.p_memsz > MAX_IMAGE_SIZE ||
            segment.p_filesz > segment.p_memsz)
            return fail(INVALID_IMAGE, "segment %u has an impossible size or address", i);
        size = MAX(size, segment.p_vaddr + segment.p_memsz);
    }
    TRY(allocate(MODULE_MEMORY, device->ordinal, size, &module->image));
    memset(module->image.data, 0, size);
    module->program = (Program){.image = module->image.data, .image_address = module->image.address};
    TRY(find_isa(device->processor, &module->program.isa));
    for (u32 i = 0; i < header_of(file).e_phnum; i++) {
        Elf64_Phdr segment = segment_of(file, i);
        if (segment.p_type != PT_LOAD)
            continue;
        memcpy(module->image.data + segment.p_vaddr, file + segment.p_offset, segment.p_filesz);
        if (segment.p_flags & PF_X && !module->program.instructions)
            TRY(decode_program(&module->program, segment.p_vaddr, segment.p_filesz));
    }
    return SUCCESS;
}

static Status relocate(Module *module, const u8 *file, Elf64_Shdr section) {
    for (u64 i = 0; i < section.sh_size / sizeof(Elf64_Rela); i++) {
        Elf64_Rela entry = RECORD(Elf64_Rela, file, section.sh_offset, i);
        u32 type = ELF64_R_TYPE(entry.r_info);
        u64 value = module->image.address + entry.r_addend;
        if (type == RELOCATION_ABSOLUTE) {
            u64 symbols = section_of(file, section.sh_link).sh_offset;
            value += RECORD(Elf64_Sym, file, symbols, ELF64_R_SYM(entry.r_info)).st_value;
        } else if (type != RELOCATION_RELATIVE) {
            return fail(NOT_SUPPORTED, "relocations of type %u are not emulated", type);
        }
        if (!region_holds(&module->image, module->image.address + entry.r_offset, sizeof value))
            return fail(INVALID_IMAGE, "a relocation lies outside the image");
        memcpy(module->image.data + entry.r_offset, &value, sizeof value);
    }
    return SUCCESS;
}

// A code object that was linked from several objects has a note from each.
static Status read_notes(Module *module, const u8 *file, Elf64_Shdr section) {
    u64 end = section.sh_offset + section.sh_size;
    for (u64 next = section.sh_offset; next + sizeof(Elf64_Nhdr) <= end;) {
        Elf64_Nhdr note = RECORD(Elf64_Nhdr, file, next, 0);
        u64 contents = next + sizeof note + round_up(note.n_namesz, 4);
        if (contents + note.n_descsz > end)
            return fail(INVALID_IMAGE, "a note is longer than its section");
        if (note.n_type == NOTE_METADATA)
            TRY(parse_metadata(&module->metadata, file + contents, note.n_descsz));
        next = contents + round_up(note.n_descsz, 4);
    }
    return SUCCESS;
}

// Returns 0 where there is none.
static u64 symbol_address(const u8 *file, const char *name) {
    for (u32 i = 0; i < header_of(file).e_shnum; i++) {
        Elf64_Shdr section = section_of(file, i);
        if (section.sh_type != SHT_DYNSYM)
            continue;
        const char *names = (const char *)file + section_of(file, section.sh_link).sh_offset;
        for (u64 j = 0; j < section.sh_size / sizeof(Elf64_Sym); j++) {
            Elf64_Sym symbol = RECORD(Elf64_Sym, file, section.sh_offset, j);
            if (strcmp(names + symbol.st_name, name) == 0)
                return symbol.st_value;
        }
    }
    return 0;
}

static Status bind_kernels(Module *module, const u8 *file) {
    module->kernels = calloc(module->metadata.count + 1, sizeof(Kernel));
    if (!module->kernels)
        return fail(OUT_OF_MEMORY, "no memory for a module");
    for (u32 i = 0; i < module->metadata.count; i++) {
        const KernelInfo *info = &module->metadata.kernels[i];
        u64 address = symbol_address(file, info->symbol);
        if (!address || !region_holds(&module->image, module->image.address + address, sizeof(Descriptor)))
            return fail(INVALID_IMAGE, "the code object does not export %s", info->symbol);
        Descriptor descriptor = RECORD(Descriptor, module->image.data, address, 0);
        const Instruction *entry = instruction_at(&module->program, address + descriptor.entry_offset);
        if (!entry)
            return fail(INVALID_IMAGE, "kernel %s does not start at an instruction", info->name);
        module->kernels[i] = (Kernel){module, info, descriptor, entry};
    }
    return SUCCESS;
}

static Status fill_module(Module *module, const u8 *file, const Device *device) {
    TRY(map_segments(module, file, device));
    for (u32 i = 0; i < header_of(file).e_shnum; i++) {
        Elf64_Shdr section = section_of(file, i);
        if (section.sh_type == SHT_RELA)
            TRY(relocate(module, file, section));
        if (section.sh_type == SHT_NOTE)
            TRY(read_notes(module, file, section));
    }
    return bind_kernels(module, file);
}

static void destroy(Module *module) {
    if (module->image.data)
        deallocate(MODULE_MEMORY, module->image.address);
    free(module->program.instructions);
    free_metadata(&module->metadata);
    free(module->kernels);
    free(module);
}

Status load_module(const void *file, const Device *device, Module **loaded) {
    TRY(check_header(file, device));
    Module *module = calloc(1, sizeof(Module));
    if (!module)
        return fail(OUT_OF_MEMORY, "no memory for a module");
    Status status = fill_module(module, file, device);
    if (status != SUCCESS) {
        destroy(module);
        return status;
    }
    module->next = modules;
    *loaded = modules = module;
    return SUCCESS;
}

static Status find_link(const Module *module, Module ***link) {
    for (*link = &modules; **link; *link = &(**link)->next)
        if (**link == module)
            return SUCCESS;
    return fail(INVALID_HANDLE, "that module is not loaded");
}

Status unload_module(Module *module) {
    Module **link;
    TRY(find_link(module, &link));
    *link = module->next;
    destroy(module);
    return SUCCESS;
}

Status find_kernel(const Module *module, const char *name, const Kernel **kernel) {
    Module **link;
    TRY(find_link(module, &link));
    for (u32 i = 0; i < module->metadata.count; i++) {
        if (strcmp(module->kernels[i].info->name, name) == 0) {
            *kernel = &module->kernels[i];
            return SUCCESS;
        }
    }
    return fail(NOT_FOUND, "the module has no kernel %s", name);
}

Status check_kernel(const Kernel *kernel) {
    for (const Module *module = modules; module; module = module->next) {
        uintptr_t offset = (uintptr_t)kernel - (uintptr_t)module->kernels;
        if (offset < module->metadata.count * sizeof(Kernel) && offset % sizeof(Kernel) == 0)
            return SUCCESS;
    }
    return fail(INVALID_HANDLE, "that function is in no loaded module");
}
