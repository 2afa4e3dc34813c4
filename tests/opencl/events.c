/* Events, the order of commands, callbacks and profiling. */
#include "harness.h"

#include <pthread.h>

static cl_command_queue unordered(int device) {
    return MAKE(clCreateCommandQueue, context, devices[device],
                CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

CASE(a_user_event_holds_a_queue_back) {
    cl_mem buffer = ramp_buffer(0, FEW);
    cl_event user_event = MAKE(clCreateUserEvent, context), first = scale(queues[0], buffer, 2, 0, user_event);
    cl_event second = scale(queues[0], buffer, 1, 1, NULL);
    OK(clFlush(queues[0]));
    HOLDS(queues[1], buffer, i);
    CHECK(status_of(first) > CL_RUNNING && status_of(second) > CL_RUNNING);
    OK(clSetUserEventStatus(user_event, CL_COMPLETE));
    GIVES(clSetUserEventStatus(user_event, CL_COMPLETE), CL_INVALID_OPERATION);
    await(second);
    CHECK(status_of(first) == CL_COMPLETE);
    HOLDS(queues[0], buffer, 2 * i + 1);
}

CASE(a_failed_user_event_ends_what_waits_for_it) {
    cl_mem buffer = ramp_buffer(0, FEW);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    cl_event last = scale(queues[1], buffer, 3, 0, scale(queues[0], buffer, 2, 0, user_event));
    OK(clSetUserEventStatus(user_event, -99));
    GIVES(clWaitForEvents(1, &last), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    CHECK(status_of(last) < 0);
    HOLDS(queues[0], buffer, i);
}

CASE(an_out_of_order_queue_passes_a_waiting_command_but_no_barrier) {
    cl_command_queue queue = unordered(0);
    cl_mem held = ramp_buffer(0, FEW), passing = ramp_buffer(0, FEW);
    cl_event user_event = MAKE(clCreateUserEvent, context), marker;
    scale(queue, held, 2, 0, user_event);
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    await(scale(queue, passing, 5, 0, NULL));
    HOLDS(queue, passing, 5 * i);
    OK(clEnqueueBarrierWithWaitList(queue, NO_EVENTS));
    cl_event behind = scale(queue, held, 1, 1, NULL);
    CHECK(status_of(marker) > CL_COMPLETE && status_of(behind) > CL_RUNNING);
    OK(clSetUserEventStatus(user_event, CL_COMPLETE));
    OK(clFinish(queue));
    CHECK(status_of(marker) == CL_COMPLETE);
    HOLDS(queue, held, 2 * i + 1);
}

CASE(a_map_passes_a_waiting_command_too) {
    cl_command_queue queue = unordered(0);
    cl_mem mapped = ramp_buffer(0, FEW);
    cl_event user_event = MAKE(clCreateUserEvent, context), unmapped;
    cl_event held = scale(queue, ramp_buffer(0, FEW), 2, 0, user_event);
    int *host = MAKE(clEnqueueMapBuffer, queue, mapped, CL_TRUE, CL_MAP_READ, 0, 4 * FEW, NO_EVENTS);
    CHECK(host[7] == 7);
    OK(clEnqueueUnmapMemObject(queue, mapped, host, 0, NULL, &unmapped));
    await(unmapped);
    OK(clSetUserEventStatus(user_event, CL_COMPLETE));
    await(held);
}

CASE(the_calls_of_version_1_1_order_commands) {
    cl_command_queue queue = unordered(1);
    cl_mem buffer = ramp_buffer(0, FEW);
    cl_event doubled = scale(queues[0], buffer, 2, 0, NULL), marker;
    OK(clEnqueueWaitForEvents(queue, 1, &doubled));
    scale(queue, buffer, 1, 1, NULL);
    OK(clEnqueueBarrier(queue));
    scale(queue, buffer, 3, 0, NULL);
    OK(clEnqueueMarker(queue, &marker));
    await(marker);
    HOLDS(queue, buffer, 6 * i + 3);
}

CASE(polling_alone_sees_the_end) {
    cl_event event = scale(queues[0], ramp_buffer(0, MANY), 2, 0, NULL);
    EVENTUALLY(status_of(event) == CL_COMPLETE);
    CHECK(INFO(cl_uint, clGetEventInfo, event, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_NDRANGE_KERNEL);
}

static atomic_int calls;
static void complete_user_event(cl_event event, cl_int status, void *user_event) {
    CHECK(status == CL_COMPLETE && status_of(event) == CL_COMPLETE);
    calls++;
    OK(clSetUserEventStatus(user_event, CL_COMPLETE));
}

CASE(a_callback_runs_with_no_call_waiting_and_may_use_opencl) {
    cl_mem buffer = ramp_buffer(0, FEW);
    cl_event user_event = MAKE(clCreateUserEvent, context), first = scale(queues[0], buffer, 2, 0, NULL);
    scale(queues[1], buffer, 1, 1, user_event);
    OK(clSetEventCallback(first, CL_COMPLETE, complete_user_event, user_event));
    OK(clReleaseEvent(first));
    EVENTUALLY(calls == 1);
    HOLDS(queues[1], buffer, 2 * i + 1);
}

CASE(profiling_is_on_this_machines_clock) {
    cl_command_queue queue = MAKE(clCreateCommandQueue, context, devices[1], CL_QUEUE_PROFILING_ENABLE);
    for (size_t count = FEW; count <= MANY; count *= MANY / FEW) {
        cl_mem buffer = ramp_buffer(0, count);
        cl_event events[2];
        double time = seconds();
        events[0] = scale(queue, buffer, 2, 0, NULL);
        OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * count, ramp(count), 0, NULL, &events[1]));
        EACH(e, 2) {
            double last = time - 1e-6;
            for (cl_uint name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_END; name++) {
                double next = 1e-9 * INFO(cl_ulong, clGetEventProfilingInfo, events[e], name);
                CHECK(last <= next && next <= seconds());
                last = next;
            }
        }
    }
    cl_event plain = scale(queues[0], ramp_buffer(0, FEW), 2, 0, NULL);
    OK(clFinish(queues[0]));
    GIVES(clGetEventProfilingInfo(plain, CL_PROFILING_COMMAND_END, 8, &(cl_ulong){0}, NULL),
          CL_PROFILING_INFO_NOT_AVAILABLE);
}

CASE(a_large_read_is_not_timed_from_before_the_kernel_ahead_of_it) {
    cl_command_queue queue = MAKE(clCreateCommandQueue, context, devices[1], CL_QUEUE_PROFILING_ENABLE);
    cl_mem buffer = ramp_buffer(0, MANY);
    cl_kernel spin = common("spin");
    cl_event spun, read;
    SET(spin, 0, buffer), SET(spin, 1, (cl_long)20000000);
    OK(launch(queue, spin, 1, 0, NULL, &spun));
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * MANY, ramp(MANY), 0, NULL, &read));
    CHECK(INFO(cl_ulong, clGetEventProfilingInfo, read, CL_PROFILING_COMMAND_START)
          > INFO(cl_ulong, clGetEventProfilingInfo, spun, CL_PROFILING_COMMAND_START));
}

static void *count_up(void *number) {
    cl_command_queue queue = queues[(intptr_t)number % 2];
    cl_mem buffer = ramp_buffer(0, (intptr_t)number < 2 ? MANY : FEW);
    EACH(round, 40 / SHRINK) {
        OK(clReleaseEvent(scale(queue, buffer, 1, 1, NULL)));
        HOLDS(queue, buffer, i + round + 1);
    }
    return NULL;
}

CASE(threads_share_queues) {
    pthread_t threads[6];
    OK(clReleaseKernel(common("scale")));
    EACH(t, 6) CHECK(pthread_create(&threads[t], NULL, count_up, (void *)t) == 0);
    EACH(t, 6) CHECK(pthread_join(threads[t], NULL) == 0);
}
