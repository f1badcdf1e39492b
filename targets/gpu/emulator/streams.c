#include "streams.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static Stream *streams;

static Stream **link_to(const Stream *stream) {
    Stream **link = &streams;
    while (*link && *link != stream)
        link = &(*link)->next;
    return link;
}

Status check_stream(const Stream *stream) {
    return !stream || *link_to(stream) ? SUCCESS : fail(INVALID_HANDLE, "that stream does not exist");
}

Status create_stream(int device, Stream **stream) {
    static u64 last_id;
    if (!(*stream = malloc(sizeof(Stream))))
        return fail(OUT_OF_MEMORY, "no memory for a stream");
    **stream = (Stream){.id = ++last_id, .device = device, .next = streams};
    streams = *stream;
    return SUCCESS;
}

Status destroy_stream(Stream *stream) {
    TRY(check_stream(stream));
    Status status = finish_stream(stream);
    *link_to(stream) = stream->next;
    free(stream);
    return status;
}

// Replaces a caller's pointer with the host's address for it.
static Status translate(void **pointer, size_t size, bool on_device) {
    u64 address = (uintptr_t)*pointer;
    const Region *region = find_region(address, 1);
    if (!on_device && (!address || (region && region->kind != HOST_MEMORY)))
        return fail(INVALID_VALUE, "0x%" PRIx64 " is not an address on the host", address);
    if (!on_device && !region)
        return SUCCESS;
    if (!region || !region_holds(region, address, size)) {
        char place[160];
        describe_address(address, place, sizeof place);
        return fail(INVALID_VALUE, "a transfer of %zu bytes reaches outside any allocation, from %s", size,
                    place);
    }
    *pointer = region->data + (address - region->address);
    return SUCCESS;
}

static Status advance(Stream *stream, u64 position);

static Status perform(const Task *task, const u8 *arguments) {
    void *to = task->to, *from = task->from;
    switch (task->kind) {
    case COPY:
        TRY(translate(&to, task->size, task->to_device));
        TRY(translate(&from, task->size, task->from_device));
        memmove(to, from, task->size);
        break;
    case FILL:
        TRY(translate(&to, task->size, true));
        memset(to, task->value, task->size);
        break;
    case LAUNCH:
        TRY(check_kernel(task->kernel));
        if (getenv("AOTC_EMULATOR_IDLE"))
            break;
        return launch_kernel(task->kernel, task->geometry, arguments, task->observer);
    case FOLLOW:
        for (Stream *other = streams; other; other = other->next)
            if (other->id == task->event.stream)
                return advance(other, task->event.position);
    }
    return SUCCESS;
}

// After a failure, the rest of the work is dropped.
static Status advance(Stream *stream, u64 position) {
    Status status = SUCCESS;
    while (stream->done < position) {
        Task *task = stream->queue.first;
        stream->queue.first = task->next, stream->queue.count--, stream->done++;
        status = status == SUCCESS ? perform(task, task->arguments) : status;
        free(task);
    }
    return status;
}

Status finish_stream(Stream *stream) {
    TRY(check_stream(stream));
    if (stream && stream->capture)
        return fail(INVALID_VALUE, "a stream cannot be waited for while it is captured");
    return stream ? advance(stream, stream->done + stream->queue.count) : SUCCESS;
}

Status finish_all_streams(void) {
    for (Stream *stream = streams; stream; stream = stream->next)
        TRY(finish_stream(stream));
    return SUCCESS;
}

static Status append(Graph *graph, const Task *task, const u8 *arguments) {
    size_t size = task->kind == LAUNCH ? task->kernel->info->kernarg_size : 0;
    Task *copy = malloc(sizeof(Task) + size);
    if (!copy)
        return fail(OUT_OF_MEMORY, "no memory to queue work");
    *copy = *task;
    copy->next = NULL;
    if (size)
        memcpy(copy->arguments, arguments, size);
    *(graph->count++ ? &graph->last->next : &graph->first) = copy;
    graph->last = copy;
    return SUCCESS;
}

static bool is_pageable(const void *pointer, bool on_device) {
    return !on_device && !find_region((uintptr_t)pointer, 1);
}

Status enqueue(Stream *stream, const Task *task, const u8 *arguments) {
    TRY(check_stream(stream));
    if ((task->kind == COPY || task->kind == FILL) && task->size == 0)
        return SUCCESS;
    // As in the drivers, a copy to or from memory that is not pinned is over when its call returns.
    bool at_once = task->kind == COPY &&
                   (is_pageable(task->to, task->to_device) || is_pageable(task->from, task->from_device));
    if (stream && !at_once)
        return append(stream->capture ? stream->capture : &stream->queue, task, arguments);
    TRY(finish_stream(stream));
    return perform(task, arguments);
}

Status copy_graph(const Graph *from, Graph *to) {
    for (const Task *task = from->first; task; task = task->next)
        TRY(append(to, task, task->arguments));
    return SUCCESS;
}

void clear_graph(Graph *graph) {
    for (Task *task = graph->first, *next; task; task = next) {
        next = task->next;
        free(task);
    }
    *graph = (Graph){};
}
