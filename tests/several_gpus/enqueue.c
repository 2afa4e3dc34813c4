/* skiff_enqueue and skiff_window_enqueue_wait, with both ends in this process. */
#include <cuda.h>
#include <stdatomic.h>

#include "../c/check.h"

CUresult hold_stream(CUstream stream, atomic_uint *word);

static const char TEXT[] = "enqueued";
static atomic_int releases;

static void count_release(void *count) { ++*(atomic_int *)count; }

static int enqueue(skiff_endpoint *peer, const skiff_transfer *transfer, CUstream stream) {
    return skiff_enqueue(peer, transfer, stream, TIMEOUT, count_release, &releases);
}

static void refuses_mistakes(skiff_endpoint *peer, skiff_transfer write, CUstream stream) {
    skiff_transfer send = write, outside = write, unsized = write, no_batch = write;
    send.kind = SKIFF_SEND;
    outside.offset++;
    unsized.size = 0;
    no_batch.kind = SKIFF_BATCH;
    EXPECT(enqueue(NULL, &write, stream), -EINVAL);
    EXPECT(enqueue(peer, NULL, stream), -EINVAL);
    EXPECT(enqueue(peer, &send, stream), -EINVAL);
    EXPECT(enqueue(peer, &unsized, stream), -EINVAL);
    EXPECT(enqueue(peer, &no_batch, stream), -EINVAL);
    EXPECT(enqueue(peer, &outside, stream), -ENXIO);
    EXPECT(skiff_window_enqueue_wait(NULL, stream, TIMEOUT), -EINVAL);

    CUcontext context;
    CUstream foreign;
    OK(cuCtxCreate(&context, 0, 0));
    OK(cuStreamCreate(&foreign, CU_STREAM_NON_BLOCKING));
    OK(cuCtxPopCurrent(NULL));
    EXPECT(enqueue(peer, &write, foreign), -EINVAL);
    CHECK(strstr(skiff_last_error(), "primary context"));
    EXPECT(releases, 0);
}

int main(void) {
    skiff_place place = SKIFF_INIT(skiff_place);
    void *source, *target;
    OK(skiff_device_alloc("cuda:0", sizeof TEXT, &place, &source));
    OK(skiff_device_alloc("cuda:0", sizeof TEXT, &place, &target));
    OK(skiff_device_copy(&place, source, NULL, TEXT, sizeof TEXT));

    CUcontext context;
    CUstream writing, waiting;
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxPushCurrent(context));
    OK(cuStreamCreate(&writing, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&waiting, CU_STREAM_NON_BLOCKING));

    skiff_listener *listener;
    skiff_endpoint *peer;
    skiff_window *window;
    skiff_window_spec spec = {.size = sizeof spec, .memory = target, .length = sizeof TEXT,
                              .access = SKIFF_WRITABLE, .name = "text", .place = &place};
    skiff_remote_info remote = SKIFF_INIT(skiff_remote_info);
    OK(skiff_listen("127.0.0.1:0", NULL, &listener));
    OK(skiff_listener_register(listener, &spec, &window));
    OK(skiff_connect(skiff_listener_address(listener), NULL, TIMEOUT, &peer));
    OK(skiff_remote_find(peer, "text", TIMEOUT, &remote));

    skiff_transfer write = {.size = sizeof write, .kind = SKIFF_WRITE, .flags = SKIFF_NOTIFY,
                            .offset = remote.offset, .length = sizeof TEXT, .local = source,
                            .place = &place};
    refuses_mistakes(peer, write, writing);

    static atomic_uint go;
    OK(hold_stream(writing, &go));
    OK(enqueue(peer, &write, writing));
    OK(skiff_window_enqueue_wait(window, waiting, TIMEOUT));
    EXPECT(cuStreamQuery(waiting), CUDA_ERROR_NOT_READY);
    EXPECT(releases, 0);
    go = 1;
    OK(cuStreamSynchronize(waiting));
    OK(skiff_fence(peer));
    EVENTUALLY(releases == 1);
    char landed[sizeof TEXT];
    OK(skiff_device_copy(NULL, landed, &place, target, sizeof TEXT));
    OK(strcmp(landed, TEXT));

    OK(skiff_window_enqueue_wait(window, waiting, 0));
    OK(cuStreamSynchronize(waiting));
    EXPECT(skiff_window_wait(window, 0), -ETIME);

    OK(skiff_close(peer));
    OK(skiff_window_close(window));
    OK(skiff_listener_close(listener));
    OK(skiff_device_free(&place, source));
    OK(skiff_device_free(&place, target));
    EVENTUALLY(has_no_leaks());
    EXPECT(releases, 1);
    return 0;
}
