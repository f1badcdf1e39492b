/* What compiled code expects of a C library's start-up files. A bundle's DLL has none, and MSVC's lack some. */
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* A function with a large frame first has its pages touched in order, for the stack grows by one at a time. */
#if defined(__x86_64__)
__asm__(".globl ___chkstk_ms\n" /* rax bytes */
        "___chkstk_ms: push %rcx; push %rax; lea 24(%rsp), %rcx\n"
        "1: cmp $4096, %rax; jb 2f; sub $4096, %rcx; test %rcx, (%rcx); sub $4096, %rax; jmp 1b\n"
        "2: sub %rax, %rcx; test %rcx, (%rcx); pop %rax; pop %rcx; ret");
#elif IS_DLL
__asm__(".globl __chkstk\n" /* 16 times x15 bytes */
        "__chkstk: lsl x16, x15, 4\n mov x17, sp\n"
        "1: sub x17, x17, 4096\n subs x16, x16, 4096\n ldr xzr, [x17]\n b.gt 1b\n ret");
#endif

#if IS_DLL
/* Tells the system's loader where the thread-local variables are. */
ULONG _tls_index;
__attribute__((section(".tls"))) char _tls_start;
__attribute__((section(".tls$ZZZ"))) char _tls_end;
__attribute__((used)) const IMAGE_TLS_DIRECTORY _tls_used = {
    .StartAddressOfRawData = (ULONG_PTR)&_tls_start,
    .EndAddressOfRawData = (ULONG_PTR)&_tls_end,
    .AddressOfIndex = (ULONG_PTR)&_tls_index,
};
#endif
