/* Daemons that die or freeze. Each case needs a process of its own. */
#include "harness.h"

#include <pthread.h>

static double killed_at;

static void *kill_soon(void *unused) {
    usleep(300000);
    ask_test("kill 0");
    killed_at = seconds();
    return unused;
}

static void the_other_device_works(void) {
    cl_mem buffer = ramp_buffer(0, MANY);
    await(scale(queues[1], buffer, 2, 0, NULL));
    HOLDS(queues[1], buffer, 2 * i);
}

static atomic_int reported = 1;
static void report(cl_event event, cl_int status, void *data) {
    (void)event, (void)data;
    reported = status;
}

CASE(waits_end_within_a_second_of_a_death) {
    cl_kernel spin = common("spin");
    cl_event endless;
    pthread_t killer;
    SET(spin, 0, ramp_buffer(0, 1)), SET(spin, 1, (cl_long)1 << 60);
    OK(launch(queues[0], spin, 1, 0, NULL, &endless));
    OK(clSetEventCallback(endless, CL_COMPLETE, report, NULL));
    cl_event dependent = scale(queues[1], ramp_buffer(0, FEW), 2, 0, endless);
    CHECK(pthread_create(&killer, NULL, kill_soon, NULL) == 0);
    GIVES(clFinish(queues[0]), CL_OUT_OF_RESOURCES);
    GIVES(clWaitForEvents(1, &dependent), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    double noticed_at = seconds();
    CHECK(pthread_join(killer, NULL) == 0 && noticed_at < killed_at + 1);
    EVENTUALLY(reported == CL_OUT_OF_RESOURCES && last_error && strstr(last_error, "is lost"));
    CHECK(!INFO(cl_bool, clGetDeviceInfo, devices[0], CL_DEVICE_AVAILABLE));
    GIVES(launch(queues[0], spin, 1, NO_EVENTS), CL_OUT_OF_RESOURCES);
    the_other_device_works();
}

CASE(an_old_copy_is_never_given_for_a_lost_one) {
    cl_mem lost = ramp_buffer(0, MANY), replicated = ramp_buffer(CL_MEM_READ_ONLY, MANY);
    cl_kernel add = common("add");
    SET(add, 0, lost), SET(add, 1, replicated);
    EACH(d, 2) {
        OK(launch(queues[1 - d], add, MANY, NO_EVENTS));
        OK(clFinish(queues[1 - d]));
    }
    ask_test("kill 0");
    int *host = calloc(MANY, 4);
    EACH(d, 2) CHECK(clEnqueueReadBuffer(queues[d], lost, CL_TRUE, 0, 4 * MANY, host, NO_EVENTS) < 0);
    EACH(i, MANY) CHECK(host[i] == 0);
    HOLDS(queues[1], replicated, i);
    OK(launch(queues[1], add, MANY, NO_EVENTS));
    GIVES(clFinish(queues[1]), CL_OUT_OF_RESOURCES);
    OK(clEnqueueWriteBuffer(queues[1], lost, CL_TRUE, 0, 4 * MANY, host, NO_EVENTS));
    HOLDS(queues[1], lost, 0);
    CHECK(kernel_from("kernel void nothing() {}", NULL, "nothing"));
}

CASE(a_migration_from_a_daemon_that_dies_fails_in_time) {
    cl_mem buffer = ramp_buffer(0, MANY);
    await(scale(queues[0], buffer, 2, 0, NULL));
    ask_test("freeze 0");
    cl_event moving = scale(queues[1], buffer, 3, 0, NULL);
    OK(clFlush(queues[1]));
    ask_test("kill 0");
    EVENTUALLY(status_of(moving) == CL_OUT_OF_RESOURCES);
    the_other_device_works();
}

CASE(a_death_during_migrations_gives_no_wrong_result) {
    cl_mem buffer = ramp_buffer(0, MANY);
    cl_kernel kernel = common("scale");
    int *host = ramp(MANY), round = 0;
    pthread_t killer;
    SET(kernel, 0, buffer), SET(kernel, 1, 1), SET(kernel, 2, 1);
    CHECK(pthread_create(&killer, NULL, kill_soon, NULL) == 0);
    while (launch(queues[round % 2], kernel, MANY, NO_EVENTS) == 0
           && clEnqueueReadBuffer(queues[round % 2], buffer, CL_TRUE, 0, 4 * MANY, host, NO_EVENTS) == 0) {
        round++;
        EACH(i, MANY) CHECK(host[i] == (int)i + round);
    }
    CHECK(pthread_join(killer, NULL) == 0);
    the_other_device_works();
}

CASE(enqueues_and_queries_do_not_wait_for_a_frozen_daemon) {
    cl_mem buffer = ramp_buffer(0, MANY);
    await(scale(queues[0], buffer, 1, 0, NULL));
    ask_test("freeze 0");
    cl_command_queue queue = MAKE(clCreateCommandQueue, context, devices[0], 0);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4 * MANY, ramp(MANY), NO_EVENTS));
    EACH(step, 500) {
        OK(clReleaseEvent(scale(queue, buffer, 1, 1, NULL)));
        OK(clReleaseEvent(scale(queues[0], ramp_buffer(0, 32), 1, 1, NULL)));
    }
    OK(clFlush(queue));
    CHECK(strlen(TEXT(clGetDeviceInfo, devices[0], CL_DEVICE_NAME)) > 0);
    the_other_device_works();
    ask_test("thaw 0");
    HOLDS(queue, buffer, i + 500);
}
