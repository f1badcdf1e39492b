/* Runs one loop on Arm, without a C library. Reads a request and two operand arrays; writes the result. */
#include <stdint.h>

enum { READ = 63, WRITE = 64, EXIT = 93, CAPACITY = 1 << 25 };

extern void (*const loops[])(int n, void *y, void *a, void *b);

static _Alignas(16) char y[CAPACITY], a[CAPACITY], b[CAPACITY];

static long system_call(long number, long first, long second, long third) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

static void transfer(long number, void *data, long size) {
    for (long done = 0, count; done < size; done += count) {
        count = system_call(number, number == WRITE, (long)data + done, size - done);
        if (count <= 0 || size > CAPACITY)
            system_call(EXIT, 1, 0, 0);
    }
}

void _start(void) {
    struct {
        int32_t loop, n, operand_bytes, result_bytes;
    } request;
    transfer(READ, &request, sizeof request);
    transfer(READ, a, request.operand_bytes);
    transfer(READ, b, request.operand_bytes);
    loops[request.loop](request.n, y, a, b);
    transfer(WRITE, y, request.result_bytes);
    system_call(EXIT, 0, 0, 0);
}
