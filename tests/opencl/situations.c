/* Cases that need a particular set-up of the daemons, or whose output the test checks. */
#include "harness.h"

#include <pthread.h>
#include <sys/wait.h>

/* One of several at once, which all have the same handles, and must see only their own data. */
CASE(client) {
    int number = atoi(getenv("CLIENT"));
    cl_kernel tell = kernel_from("kernel void tell(global int *x) { printf(\"I am %d\\n\", x[0]); }",
                                 NULL, "tell");
    cl_mem buffer = ramp_buffer(0, MANY);
    await(scale(queues[0], buffer, 1, number, NULL));
    ask_test("ready");
    SET(tell, 0, buffer);
    EACH(d, 2) {
        OK(clEnqueueTask(queues[d], tell, NO_EVENTS));
        OK(clFinish(queues[d]));
        printf("finished\n");
    }
    HOLDS(queues[0], buffer, i + number);
}

/* The daemons allow 1 MiB. */
CASE(over_quota) {
    cl_mem small = ramp_buffer(0, FEW), large = MAKE(clCreateBuffer, context, 0, 2 << 20, NULL);
    OK(clEnqueueFillBuffer(queues[0], large, &(int){0}, 4, 0, 2 << 20, NO_EVENTS));
    GIVES(clFinish(queues[0]), CL_MEM_OBJECT_ALLOCATION_FAILURE);
    OK(clReleaseMemObject(large));
    EACH(round, 8) {
        cl_mem fitting = ramp_buffer(0, MANY);
        HOLDS(queues[0], fitting, i);
        OK(clReleaseMemObject(fitting));
    }
    HOLDS(queues[0], small, i);
}

/* The daemons have room for one such buffer, but not also for its staging. */
CASE(staging_over_the_memory_limit) {
    cl_mem buffer = ramp_buffer(0, 2 * MANY);
    int *rows = malloc(8 * MANY);
    HOLDS(queues[0], buffer, i);
    CHECK(clEnqueueReadBufferRect(queues[0], buffer, CL_TRUE, SIZES(0), SIZES(0),
                                  SIZES(1020, MANY / 128, 1), 1024, 0, 0, 0, rows, NO_EVENTS) < 0);
    free(rows);
}

static cl_event fill(cl_command_queue queue, cl_mem buffer, int value) {
    cl_event event;
    OK(clEnqueueFillBuffer(queue, buffer, &value, 4, 0, 4 * count_of(buffer), 0, NULL, &event));
    return event;
}

/* The quota has room for only one of the two at a daemon. */
CASE(a_failed_write_loses_nothing_and_works_once_there_is_room) {
    cl_mem kept = ramp_buffer(0, MANY + FEW), obstacle = ramp_buffer(0, MANY + FEW);
    await(scale(queues[0], kept, 2, 0, NULL));
    await(scale(queues[1], obstacle, 2, 0, NULL));
    fill(queues[1], kept, 5);
    GIVES(clFinish(queues[1]), CL_MEM_OBJECT_ALLOCATION_FAILURE);
    HOLDS(queues[0], kept, 2 * i);
    fill(queues[1], obstacle, 0); /* nobody waits for it */
    OK(clReleaseMemObject(obstacle));
    await(fill(queues[1], kept, 7));
    HOLDS(queues[0], kept, 7);
}

CASE(a_queue_works_again_only_when_its_latest_failure_is_known) {
    cl_mem small = ramp_buffer(0, FEW), large = MAKE(clCreateBuffer, context, 0, 2 << 20, NULL);
    cl_event first = fill(queues[0], large, 0);
    EVENTUALLY(status_of(first) == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    HOLDS(queues[0], small, i);
    fill(queues[0], large, 0);
    CHECK(clWaitForEvents(1, &first) < 0);
    GIVES(clFinish(queues[0]), CL_MEM_OBJECT_ALLOCATION_FAILURE);
    HOLDS(queues[0], small, i);
}

/* The daemons cannot connect to each other. */
CASE(migration_through_the_client) {
    cl_mem buffer = ramp_buffer(0, MANY);
    await(scale(queues[1], buffer, 3, 0, scale(queues[0], buffer, 2, 0, NULL)));
    HOLDS(queues[0], buffer, 6 * i);
    EVENTUALLY(last_error && strstr(last_error, "through this process"));
}

CASE(frozen_for_good) {
    cl_mem buffer = ramp_buffer(0, FEW);
    await(scale(queues[0], buffer, 1, 0, NULL));
    ask_test("freeze 0");
    cl_event event = scale(queues[0], buffer, 1, 0, NULL);
    EVENTUALLY(status_of(event) == CL_OUT_OF_RESOURCES);
    HOLDS(queues[1], ramp_buffer(0, FEW), i);
}

/* The daemon is stopped in the middle of a read, and goes on when that has ended. */
CASE(a_read_that_has_ended_writes_nothing_more) {
    const size_t size = 128 << 20;
    cl_mem buffer = MAKE(clCreateBuffer, context, 0, size, NULL);
    volatile char *host = calloc(size, 1);
    cl_event read;
    await(fill(queues[0], buffer, -1));
    OK(clEnqueueReadBuffer(queues[0], buffer, CL_FALSE, 0, size, (char *)host, 0, NULL, &read));
    OK(clFlush(queues[0]));
    EVENTUALLY(host[0]);
    ask_test("freeze 0");
    clWaitForEvents(1, &read);
    memset((char *)host, 0, size);
    ask_test("thaw 0");
    usleep(300000);
    CHECK(memchr((char *)host, -1, size) == NULL);
}

static void *cancel_soon(void *user_event) {
    usleep(100000);
    OK(clSetUserEventStatus(user_event, -1));
    return NULL;
}

CASE(signals_hide_no_cancellation) {
    cl_event user_event = MAKE(clCreateUserEvent, context);
    cl_event event = scale(queues[0], ramp_buffer(0, FEW), 1, 0, user_event);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, cancel_soon, user_event) == 0);
    GIVES(clWaitForEvents(1, &event), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
}

/* More than a pipe holds. */
CASE(long_output) {
    cl_kernel kernel = kernel_from(
        "kernel void count(int n) { for (int i = 0; i < n; i++) printf(\"%0100d\\n\", i); }", NULL,
        "count");
    SET(kernel, 0, 2000);
    OK(clEnqueueTask(queues[0], kernel, NO_EVENTS));
    OK(clFinish(queues[0]));
}

/* An earlier client has left its bytes in buffers of the same sizes. */
CASE(new_buffers) {
    const int secret = 0x5ec4e7;
    cl_mem buffers[] = {MAKE(clCreateBuffer, context, 0, 4 * FEW, NULL),
                        MAKE(clCreateBuffer, context, 0, 4 * MANY, NULL)};
    EACH(b, 2) {
        int *found = contents(queues[0], buffers[b]);
        EACH(i, count_of(buffers[b])) CHECK(found[i] != secret);
        await(fill(queues[0], buffers[b], secret));
    }
}

CASE(forked) {
    cl_mem buffer = ramp_buffer(0, FEW);
    int status;
    await(scale(queues[0], buffer, 2, 0, NULL));
    cl_event user_event = MAKE(clCreateUserEvent, context), pending = scale(queues[0], buffer, 1, 0, user_event);
    if (fork() == 0) {
        GIVES(clWaitForEvents(1, &pending), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        GIVES(clFinish(queues[0]), CL_OUT_OF_RESOURCES);
        OK(clReleaseMemObject(buffer));
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    OK(clSetUserEventStatus(user_event, CL_COMPLETE));
    HOLDS(queues[0], buffer, 2 * i);
}

/* A call may fail once a daemon is lost, but one that succeeds gives the right bytes. */
CASE(until_lost) {
    cl_kernel kernel = common("scale");
    int *values = ramp(MANY), turn = 0;
    cl_mem buffers[] = {ramp_buffer(0, FEW), ramp_buffer(0, MANY)};
    SET(kernel, 1, 1), SET(kernel, 2, 1);
    for (bool works = true; works; turn++) {
        EACH(i, 2) {
            cl_event event = NULL;
            size_t count = i ? MANY : FEW;
            SET(kernel, 0, buffers[i]);
            works = works && launch(queues[turn % 2], kernel, count, 0, NULL, &event) == 0 &&
                    clEnqueueReadBuffer(queues[!(turn % 2)], buffers[i], CL_TRUE, 0, 4 * count,
                                        values, 1, &event, NULL) == 0;
            if (works) EACH(at, count) CHECK(values[at] == (int)at + turn + 1);
            if (event) clReleaseEvent(event);
        }
        if (works && turn == 1) puts("ready"), fflush(stdout);
    }
}
