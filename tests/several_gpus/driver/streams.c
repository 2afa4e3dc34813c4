/* Streams, copies and launches. A copy is done before its call returns, and no kernel runs. */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* The parameters of skiff_move in pyx/fused/device_src/move.h. An offset follows each address. */
enum { TARGET_PARAMETER = 0, SOURCE_PARAMETER = 8 };

struct CUstream_st {
    CUcontext context;
};

struct CUmod_st {
    CUcontext context;
};

/* Whether it is a stream of the current context. */
static bool is_current(CUstream stream) {
    return current_context() != NULL &&
           (stream <= CU_STREAM_PER_THREAD || stream->context == current_context());
}

static bool is_on_gpu(CUdeviceptr address) {
    return range_at(address) != NULL && range_at(address)->physical != NULL;
}

static bool is_usable(CUcontext context, CUdeviceptr address, size_t size) {
    return is_on_gpu(address) && can_access(context->gpu, address, size);
}

/* Where the host finds the bytes at an address. Lowers `size` to what is contiguous there. */
static char *bytes_at(CUdeviceptr address, size_t *size) {
    if (!is_on_gpu(address)) return (char *)address;
    Range *range = range_at(address);
    size_t offset = address - range->base;
    if (*size > range->size - offset) *size = range->size - offset;
    return range->physical->bytes + offset;
}

static CUresult copy(const char *call, CUdeviceptr target, CUdeviceptr source, size_t size) {
    for (size_t done = 0, step; done < size; done += step) {
        step = size - done;
        char *to = bytes_at(target + done, &step);
        char *from = bytes_at(source + done, &step);
        memmove(to, from, step);
    }
    return record(call, "\"target\": %llu, \"source\": %llu, \"size\": %zu", target, source, size);
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    REQUIRE_CONTEXT();
    *stream = malloc(sizeof **stream);
    (*stream)->context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    REQUIRE(is_usable(current_context(), target, size), INVALID_VALUE);
    for (size_t done = 0, step; done < size; done += step) {
        step = size - done;
        char *to = bytes_at(target + done, &step);
        memset(to, value, step);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    REQUIRE(is_usable(current_context(), target, size), INVALID_VALUE);
    REQUIRE(!is_on_gpu((CUdeviceptr)source), INVALID_VALUE);
    return copy(__func__, target, (CUdeviceptr)source, size);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    REQUIRE(!is_on_gpu((CUdeviceptr)target), INVALID_VALUE);
    REQUIRE(is_usable(current_context(), source, size), INVALID_VALUE);
    return copy(__func__, (CUdeviceptr)target, source, size);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    REQUIRE(is_usable(current_context(), target, size), INVALID_VALUE);
    REQUIRE(is_usable(current_context(), source, size), INVALID_VALUE);
    return copy(__func__, target, source, size);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext target_context, CUdeviceptr source,
                           CUcontext source_context, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_current(stream) && target_context && source_context, INVALID_CONTEXT);
    REQUIRE(is_usable(target_context, target, size), INVALID_VALUE);
    REQUIRE(is_usable(source_context, source, size), INVALID_VALUE);
    return copy(__func__, target, source, size);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    REQUIRE_CONTEXT();
    REQUIRE(strstr(image, "skiff_move(") != NULL, NOT_SUPPORTED);
    *module = malloc(sizeof **module);
    (*module)->context = current_context();
    return CUDA_SUCCESS;
}

/* A module has only that one function, so the module stands for it. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    REQUIRE(module->context == current_context(), INVALID_CONTEXT);
    if (strcmp(name, "skiff_move") != 0) return CUDA_ERROR_NOT_FOUND;
    *function = (CUfunction)module;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

/* Skiff then trusts the parameters that were declared. */
CUresult cuFuncGetParamInfo(CUfunction, size_t, size_t *, size_t *) {
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUdeviceptr address_at(void **arguments) {
    return *(CUdeviceptr *)arguments[0] + *(uint64_t *)arguments[1];
}

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void **arguments, void **) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_current(stream), INVALID_CONTEXT);
    REQUIRE(((CUmodule)function)->context == current_context(), INVALID_HANDLE);
    CUdeviceptr target = address_at(arguments + TARGET_PARAMETER);
    CUdeviceptr source = address_at(arguments + SOURCE_PARAMETER);
    REQUIRE(can_access(current_context()->gpu, target, 1), ILLEGAL_ADDRESS);
    REQUIRE(can_access(current_context()->gpu, source, 1), ILLEGAL_ADDRESS);
    return RECORD("\"target\": %llu, \"source\": %llu", target, source);
}
