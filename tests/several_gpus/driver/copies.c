/* Copies and fills. On an idle stream they are done before the call returns. */
#include <string.h>

#include "driver.h"

static bool is_on_gpu(CUdeviceptr address) {
    return range_at(address) != NULL && range_at(address)->physical != NULL;
}

static bool is_usable(CUcontext context, CUdeviceptr address, size_t size) {
    return is_on_gpu(address) && can_access(context->gpu, address, size);
}

void move_piece(Piece piece, unsigned char filler) {
    for (size_t done = 0, size; done < piece.length; done += size) {
        size = piece.length - done;
        char *to = bytes_at(piece.target + done, &size);
        char *from = piece.source ? bytes_at(piece.source + done, &size) : NULL;
        from ? memmove(to, from, size) : memset(to, filler, size);
    }
}

static void run_move(const Step *step) {
    LOCK_UNTIL_RETURN();
    move_piece(step->launch.whole, step->value);
}

static void move_on(CUstream stream, Piece piece, unsigned char filler) {
    if (stream->graph == NULL && stream->finished == stream->submitted)
        move_piece(piece, filler);
    else
        submit(stream, (Step){.run = run_move, .launch.whole = piece, .value = filler});
}

static CUresult copy(const char *call, CUstream stream, CUdeviceptr target, CUdeviceptr source,
                     size_t size) {
    move_on(stream_of(stream), (Piece){target, source, size}, 0);
    return record(call, "\"target\": %llu, \"source\": %llu, \"size\": %zu", target, source, size);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    REQUIRE(is_usable(current_context(), target, size), INVALID_VALUE);
    move_on(stream_of(stream), (Piece){.target = target, .length = size}, value);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    REQUIRE(is_usable(current_context(), target, size), INVALID_VALUE);
    REQUIRE(!is_on_gpu((CUdeviceptr)source), INVALID_VALUE);
    return copy(__func__, stream, target, (CUdeviceptr)source, size);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    REQUIRE(!is_on_gpu((CUdeviceptr)target), INVALID_VALUE);
    REQUIRE(is_usable(current_context(), source, size), INVALID_VALUE);
    return copy(__func__, stream, (CUdeviceptr)target, source, size);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    REQUIRE(is_usable(current_context(), target, size), INVALID_VALUE);
    REQUIRE(is_usable(current_context(), source, size), INVALID_VALUE);
    return copy(__func__, stream, target, source, size);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext target_context, CUdeviceptr source,
                           CUcontext source_context, size_t size, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream) && target_context && source_context, INVALID_CONTEXT);
    REQUIRE(is_usable(target_context, target, size), INVALID_VALUE);
    REQUIRE(is_usable(source_context, source, size), INVALID_VALUE);
    return copy(__func__, stream, target, source, size);
}
