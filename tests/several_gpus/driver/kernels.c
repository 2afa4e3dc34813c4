/* Skiff's two kernels. A launch of skiff_move is only recorded, and one of skiff_copy runs. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

/* The parameters of skiff_move in pyx/fused/device_src/move.h. An offset follows each address. */
enum { TARGET_PARAMETER = 0, SOURCE_PARAMETER = 8 };

static const unsigned WAS_REVOKED = 0x80000000;

struct CUmod_st {
    CUcontext context;
    bool is_copy;
};

static const char *kernel_of(CUmodule module) {
    return module->is_copy ? "skiff_copy" : "skiff_move";
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    REQUIRE_CONTEXT();
    REQUIRE_NO_WAITING_STREAM();
    REQUIRE(strstr(image, "skiff_move(") || strstr(image, "skiff_copy("), NOT_SUPPORTED);
    *module = malloc(sizeof **module);
    **module = (struct CUmod_st){current_context(), strstr(image, "skiff_copy(") != NULL};
    return RECORD("\"kernel\": \"%s\"", kernel_of(*module));
}

/* A module has only one function, so the module stands for it. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    REQUIRE(module->context == current_context(), INVALID_CONTEXT);
    if (strcmp(name, kernel_of(module)) != 0) return CUDA_ERROR_NOT_FOUND;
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

static CUresult copy_pieces(const Launch *launch) {
    LOCK_UNTIL_RETURN();
    int gpu = current_context()->gpu;
    const Piece *pieces = launch->pieces ?: &launch->whole;
    uint64_t count = launch->pieces ? launch->count : launch->count > 0;
    REQUIRE(!launch->pieces || can_access(gpu, (CUdeviceptr)pieces, count * sizeof *pieces),
            ILLEGAL_ADDRESS);
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        REQUIRE(can_access(gpu, piece->target, piece->length), ILLEGAL_ADDRESS);
        REQUIRE(!piece->source || can_access(gpu, piece->source, piece->length), ILLEGAL_ADDRESS);
        move_piece(*piece, 0);
    }
    return CUDA_SUCCESS;
}

static unsigned take_ring_position(const Launch *launch) {
    LOCK_UNTIL_RETURN();
    return (*(unsigned *)bytes_at(launch->ring_position, &(size_t){sizeof(unsigned)}))++;
}

/* What copy.h does, with one thread. */
static void run_copy(const Step *step) {
    const Launch *launch = &step->launch;
    HostWords *host = launch->host;
    bool is_revoked = false;
    if (host && launch->count) {
        host->copying = true;
        is_revoked = host->revoked;
    }
    if (!is_revoked) copy_pieces(launch);
    if (host == NULL) return;
    unsigned position = take_ring_position(launch);
    if (launch->holds_stream) host->released = launch->released;
    host->copying = false;
    while (position - *launch->handled >= launch->ring_size) usleep(100);
    launch->ring[position % launch->ring_size] = launch->entry | (is_revoked ? WAS_REVOKED : 0);
}

static CUdeviceptr address_at(void **arguments) {
    return *(CUdeviceptr *)arguments[0] + *(uint64_t *)arguments[1];
}

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void **arguments, void **) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    REQUIRE(((CUmodule)function)->context == current_context(), INVALID_HANDLE);
    if (((CUmodule)function)->is_copy) {
        const Launch *launch = arguments[0];
        submit(stream_of(stream), (Step){.run = run_copy, .launch = *launch});
        return RECORD("\"target\": %llu, \"source\": %llu, \"pieces\": %lu", launch->whole.target,
                      launch->whole.source, launch->count);
    }
    CUdeviceptr target = address_at(arguments + TARGET_PARAMETER);
    CUdeviceptr source = address_at(arguments + SOURCE_PARAMETER);
    REQUIRE(can_access(current_context()->gpu, target, 1), ILLEGAL_ADDRESS);
    REQUIRE(can_access(current_context()->gpu, source, 1), ILLEGAL_ADDRESS);
    return RECORD("\"target\": %llu, \"source\": %llu", target, source);
}
