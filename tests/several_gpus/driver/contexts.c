/* The devices, their contexts, and each thread's stack of contexts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

enum { MAX_DEPTH = 8 };

static struct CUctx_st contexts[GPUS] = {{.gpu = 0, .is_primary = true},
                                         {.gpu = 1, .is_primary = true}};
static int visible[GPUS], visible_count;
static bool is_initialized, has_peer_access;
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;

CUcontext current_context(void) { return depth > 0 ? stack[depth - 1] : NULL; }

int gpu_of(CUdevice device) {
    return device >= 0 && device < visible_count ? visible[device] : NO_GPU;
}

CUdevice device_of(int gpu) {
    for (CUdevice device = 0; device < visible_count; device++)
        if (visible[device] == gpu) return device;
    return CU_DEVICE_INVALID;
}

bool can_reach(int gpu, int other) { return gpu == other || has_peer_access; }

CUresult cuInit(unsigned flags) {
    LOCK_UNTIL_RETURN();
    REQUIRE(flags == 0, INVALID_VALUE);
    if (!is_initialized) {
        const char *listed = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1";
        visible_count = sscanf(listed, "%d,%d", &visible[0], &visible[1]);
        has_peer_access = getenv("TEST_CUDA_NO_PEER_ACCESS") == NULL;
        is_initialized = true;
    }
    return visible_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    REQUIRE(is_initialized, NOT_INITIALIZED);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE(gpu_of(ordinal) != NO_GPU, INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    snprintf(name, capacity, "Stand-in %d", gpu_of(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    memset(uuid, 'a' + gpu_of(device), sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *size, CUdevice device) {
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    *size = 1 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 4; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 48 << 10; break;
    default: return refuse(__func__, CUDA_ERROR_NOT_SUPPORTED, "the stand-in has the attribute");
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCK_UNTIL_RETURN();
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    *context = &contexts[gpu_of(device)];
    (*context)->is_retained = true;
    return RECORD("\"retained\": %d", gpu_of(device));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
    LOCK_UNTIL_RETURN();
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    *flags = 0;
    *is_active = contexts[gpu_of(device)].is_retained;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, unsigned, CUdevice device) {
    REQUIRE(gpu_of(device) != NO_GPU, INVALID_DEVICE);
    *context = malloc(sizeof **context);
    **context = (struct CUctx_st){.gpu = gpu_of(device), .is_retained = true};
    return cuCtxPushCurrent(*context) ?: RECORD("\"created\": %d", gpu_of(device));
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    REQUIRE(is_initialized, NOT_INITIALIZED);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    REQUIRE(context != NULL && context->is_retained, INVALID_CONTEXT);
    REQUIRE(depth < MAX_DEPTH, OUT_OF_MEMORY);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    REQUIRE_CONTEXT();
    depth--;
    if (context) *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
