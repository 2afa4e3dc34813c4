/* Streams and events. A thread runs a stream's steps in order, for as long as it has any. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

enum { POLL_INTERVAL = 200, LONGEST_BLOCK = 2000000 }; /* microseconds */

struct CUevent_st {
    CUcontext context;
    CUstream stream;
    unsigned long submitted;
};

static CUstream new_stream(void) {
    CUstream stream = calloc(1, sizeof *stream);
    stream->context = current_context();
    return stream;
}

/* NULL unless the handle names a stream of the current context. */
CUstream stream_of(CUstream handle) {
    CUcontext context = current_context();
    if (handle > CU_STREAM_PER_THREAD) return handle->context == context ? handle : NULL;
    if (context && !context->default_stream) context->default_stream = new_stream();
    return context ? context->default_stream : NULL;
}

static void run_hold(const Step *step) {
    while ((int)(*step->word - step->value) < 0) usleep(POLL_INTERVAL);
}

static void run_wait(const Step *step) {
    run_hold(step);
    current_context()->waits--;
}

/* Skiff may free memory just before it lets the stream go on, which blocks only for a moment. */
bool waits_end_soon(CUcontext context) {
    for (int slept = 0; context->waits > 0 && slept < LONGEST_BLOCK; slept += POLL_INTERVAL)
        usleep(POLL_INTERVAL);
    return context->waits == 0;
}

/* Returns the next one. */
static Step *finish_step(CUstream stream) {
    LOCK_UNTIL_RETURN();
    Step *finished = stream->steps;
    stream->steps = finished->next;
    stream->finished++;
    free(finished);
    return stream->steps;
}

static void *run_steps(void *handle) {
    CUstream stream = handle;
    cuCtxPushCurrent(stream->context);
    for (Step *step = stream->steps; step; step = finish_step(stream)) step->run(step);
    return NULL;
}

void steps_append(Step **steps, Step step) {
    while (*steps) steps = &(*steps)->next;
    step.next = NULL;
    *steps = malloc(sizeof step);
    **steps = step;
}

void submit(CUstream stream, Step step) {
    if (stream->graph) return graph_add(stream->graph, step);
    if (step.run == run_wait) stream->context->waits++;
    steps_append(&stream->steps, step);
    if (stream->submitted++ > stream->finished) return;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_steps, stream) != 0) abort();
    pthread_detach(thread);
}

/* For tests. The stream stays busy, as with a long kernel, until the word is positive. */
CUresult hold_stream(CUstream stream, atomic_uint *word) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    submit(stream_of(stream), (Step){.run = run_hold, .word = word, .value = 1});
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    REQUIRE(flags == CU_STREAM_WAIT_VALUE_GEQ, NOT_SUPPORTED);
    REQUIRE(can_access(current_context()->gpu, word, sizeof value), INVALID_VALUE);
    atomic_uint *bytes = (atomic_uint *)bytes_at(word, &(size_t){sizeof value});
    submit(stream_of(stream), (Step){.run = run_wait, .word = bytes, .value = value});
    return RECORD("\"value\": %u", value);
}

/* No stream here waits for the default one. */
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    REQUIRE_CONTEXT();
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, NOT_SUPPORTED);
    *stream = new_stream();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    *context = stream > CU_STREAM_PER_THREAD ? stream->context : current_context();
    REQUIRE(*context != NULL, INVALID_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
    LOCK_UNTIL_RETURN();
    CUstream stream = stream_of(handle);
    REQUIRE(stream != NULL, INVALID_CONTEXT);
    REQUIRE(stream->graph == NULL, STREAM_CAPTURE_UNSUPPORTED);
    return stream->finished == stream->submitted ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
    CUresult status;
    while ((status = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY) usleep(POLL_INTERVAL);
    return status;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    REQUIRE_CONTEXT();
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){.context = current_context()};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    LOCK_UNTIL_RETURN();
    CUstream stream = stream_of(handle);
    REQUIRE(stream != NULL && stream->context == event->context, INVALID_HANDLE);
    event->stream = stream;
    event->submitted = stream->submitted;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    LOCK_UNTIL_RETURN();
    bool is_pending = event->stream && event->stream->finished < event->submitted;
    return is_pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
