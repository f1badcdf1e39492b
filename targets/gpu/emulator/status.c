#include "status.h"

#include <stdarg.h>
#include <stdio.h>

static thread_local Status last_status;
static thread_local char last_message[MESSAGE_SIZE];

static const char *status_name(Status status) {
    switch (status) {
    case SUCCESS: return "hipSuccess";
    case INVALID_VALUE: return "hipErrorInvalidValue";
    case OUT_OF_MEMORY: return "hipErrorOutOfMemory";
    case INVALID_CONFIGURATION: return "hipErrorInvalidConfiguration";
    case NOT_INITIALIZED: return "CUDA_ERROR_NOT_INITIALIZED";
    case INVALID_CONTEXT: return "CUDA_ERROR_INVALID_CONTEXT";
    case INVALID_PTX: return "CUDA_ERROR_INVALID_PTX";
    case NO_DEVICE: return "hipErrorNoDevice";
    case INVALID_DEVICE: return "hipErrorInvalidDevice";
    case INVALID_IMAGE: return "hipErrorInvalidImage";
    case NO_BINARY_FOR_GPU: return "hipErrorNoBinaryForGpu";
    case INVALID_HANDLE: return "hipErrorInvalidHandle";
    case NOT_FOUND: return "hipErrorNotFound";
    case ILLEGAL_ADDRESS: return "hipErrorIllegalAddress";
    case LAUNCH_FAILURE: return "hipErrorLaunchFailure";
    case NOT_SUPPORTED: return "hipErrorNotSupported";
    }
    return "hipErrorUnknown";
}

Status fail(Status status, const char *format, ...) {
    int length = snprintf(last_message, MESSAGE_SIZE, "%s (emulator): ", status_name(status));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_message + length, MESSAGE_SIZE - length, format, arguments);
    va_end(arguments);
    return last_status = status;
}

const char *describe_status(Status status) {
    return status != SUCCESS && status == last_status ? last_message : status_name(status);
}
