// Streams, events and graphs. A stream puts its work off until something waits for it, which is the order
// that a missing wait survives worst. The null stream works at once.
#pragma once

#include "launch.h"

typedef struct Stream Stream;

typedef struct {
    u64 stream, position; // it has happened once that stream has done so many tasks
} Event;

typedef struct Task {
    enum { COPY, FILL, LAUNCH, FOLLOW } kind;
    struct {
        void *to, *from;
        size_t size;
        bool to_device, from_device;
        u8 value; // to fill with
    };
    struct {
        const Kernel *kernel;
        Geometry geometry;
        Observer *observer;
    };
    Event event;
    struct Task *next;
    alignas(8) u8 arguments[]; // as the kernel's metadata lays them out
} Task;

typedef struct {
    Task *first, *last;
    size_t count;
} Graph;

struct Stream {
    u64 id, done;
    int device;
    Graph queue;
    Graph *capture; // if not null, it gets the tasks instead
    Stream *next;
};

Status create_stream(int device, Stream **stream);
Status destroy_stream(Stream *stream);
Status check_stream(const Stream *stream);

// Takes a copy of the task, and of the arguments of a launch.
Status enqueue(Stream *stream, const Task *task, const u8 *arguments);
Status finish_stream(Stream *stream);
Status finish_all_streams(void);

Status copy_graph(const Graph *from, Graph *to);
void clear_graph(Graph *graph);
