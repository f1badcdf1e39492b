// Results, numbered as hipError_t numbers them, and the words that go with a failure.
#pragma once

typedef enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_CONFIGURATION = 9,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_PTX = 218,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILURE = 719,
    NOT_SUPPORTED = 801,
} Status;

enum { MESSAGE_SIZE = 1024 };

// Records why this thread's call failed, and returns `status`.
[[gnu::format(printf, 2, 3)]] Status fail(Status status, const char *format, ...);

// The message of this thread's last failure if that had this status, or else the status's name.
const char *describe_status(Status status);

#define TRY(call)                \
    do {                         \
        Status status_ = (call); \
        if (status_ != SUCCESS)  \
            return status_;      \
    } while (0)
