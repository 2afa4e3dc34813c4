/* The record of calls, and the lock on the driver's state. */
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

int lock(void) { return pthread_mutex_lock(&mutex); }

void unlock(int *) { pthread_mutex_unlock(&mutex); }

CUresult record(const char *call, const char *format, ...) {
    char fields[512], line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(fields, sizeof fields, format, values);
    va_end(values);
    CUcontext context = current_context() ?: &(struct CUctx_st){.gpu = NO_GPU};
    int length = snprintf(line, sizeof line,
                          "{\"name\": \"%s\", \"gpu\": %d, \"in_primary\": %s, %s}\n", call,
                          context->gpu, context->is_primary ? "true" : "false", fields);
    int file = open(getenv("TEST_CUDA_CALLS"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (write(file, line, length) != length) abort();
    close(file);
    return CUDA_SUCCESS;
}

CUresult refuse(const char *call, CUresult status, const char *rule) {
    record(call, "\"status\": %d, \"rule\": \"%s\"", status, rule);
    return status;
}

CUresult cuGetErrorString(CUresult status, const char **text) {
    *text = status == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED ? "the GPUs have no peer access"
                                                         : "the stand-in refused the call";
    return CUDA_SUCCESS;
}
