/* Buffers: flags, parts, copies, fills and maps. Each case runs at a small and a large size. */
#include "harness.h"

#define AT_BOTH_SIZES(count) for (size_t count = FEW; count <= MANY; count *= MANY / FEW)

CASE(parts_are_written_and_read) {
    AT_BOTH_SIZES(count) {
        cl_mem buffer = ramp_buffer(0, 3 * count);
        int *values = ramp(count), *back = calloc(count, 4), start = count + 1;
        OK(clEnqueueWriteBuffer(queues[0], buffer, CL_FALSE, 4 * start, 4 * count, values, NO_EVENTS));
        OK(clEnqueueReadBuffer(queues[0], buffer, CL_FALSE, 4 * start, 4 * count, back, NO_EVENTS));
        OK(clFinish(queues[0]));
        CHECK(memcmp(values, back, 4 * count) == 0);
        HOLDS(queues[0], buffer, i >= start && i < start + (int)count ? i - start : i);
    }
}

CASE(a_write_sends_what_an_earlier_read_brought) {
    AT_BOTH_SIZES(count) {
        cl_mem from = ramp_buffer(0, count), to = MAKE(clCreateBuffer, context, 0, 4 * count, NULL);
        int *relay = calloc(count, 4);
        OK(clEnqueueReadBuffer(queues[0], from, CL_FALSE, 0, 4 * count, relay, NO_EVENTS));
        OK(clEnqueueWriteBuffer(queues[0], to, CL_FALSE, 0, 4 * count, relay, NO_EVENTS));
        HOLDS(queues[0], to, i);
    }
}

CASE(the_host_pointer_is_the_place_of_a_map) {
    AT_BOTH_SIZES(count) {
        int *host = ramp(count);
        cl_mem buffer = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 4 * count, host);
        clReleaseEvent(scale(queues[0], buffer, 3, 0, NULL));
        int *mapped = MAKE(clEnqueueMapBuffer, queues[0], buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                           8, 4 * count - 8, NO_EVENTS);
        CHECK(mapped == host + 2 && INFO(cl_uint, clGetMemObjectInfo, buffer, CL_MEM_MAP_COUNT) == 1);
        EACH(i, count - 2) CHECK(mapped[i]++ == 3 * ((int)i + 2));
        OK(clEnqueueUnmapMemObject(queues[0], buffer, mapped, NO_EVENTS));
        GIVES(clEnqueueUnmapMemObject(queues[0], buffer, mapped, NO_EVENTS), CL_INVALID_VALUE);
        HOLDS(queues[0], buffer, 3 * i + (i >= 2));
    }
}

CASE(a_map_for_writing_replaces_its_part) {
    AT_BOTH_SIZES(count) {
        cl_mem buffer = ramp_buffer(CL_MEM_ALLOC_HOST_PTR, 2 * count);
        cl_event event;
        int *mapped = MAKE(clEnqueueMapBuffer, queues[1], buffer, CL_FALSE,
                           CL_MAP_WRITE_INVALIDATE_REGION, 4 * count, 4 * count, 0, NULL, &event);
        await(event);
        EACH(i, count) mapped[i] = -5;
        OK(clEnqueueUnmapMemObject(queues[1], buffer, mapped, NO_EVENTS));
        HOLDS(queues[1], buffer, i < (int)count ? i : -5);
    }
}

CASE(a_sub_buffer_shares_its_parents_bytes) {
    AT_BOTH_SIZES(count) {
        cl_mem whole = ramp_buffer(0, 3 * count);
        cl_mem part = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                           &(cl_buffer_region){4 * count, 4 * count});
        CHECK(INFO(size_t, clGetMemObjectInfo, part, CL_MEM_OFFSET) == 4 * count);
        await(scale(queues[0], part, -1, 0, NULL));
        HOLDS(queues[0], whole, i / count == 1 ? -i : i);
        REFUSES(CL_MISALIGNED_SUB_BUFFER_OFFSET, clCreateSubBuffer, whole, 0,
                CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4, 4});
        OK(clReleaseMemObject(whole));
        HOLDS(queues[1], part, -(i + count));
    }
}

CASE(rectangles_keep_their_pitches) {
    for (int side = 8; side <= 512; side *= 64) {
        int row = side + 3, plane = row * (side + 2), total = 3 * plane;
        size_t *region = SIZES(4 * side, side, 2);
        cl_mem from = ramp_buffer(0, total), to = ramp_buffer(0, total);
        int *host = calloc(total, 4), *expected = ramp(total);
        OK(clEnqueueReadBufferRect(queues[0], from, CL_TRUE, SIZES(8, 1, 1), SIZES(4, 0, 0), region,
                                   4 * row, 4 * plane, 4 * row, 4 * plane, host, NO_EVENTS));
        EACH(z, 2) EACH(y, side) EACH(x, side) {
            int at = z * plane + y * row + x;
            CHECK(host[at + 1] == at + plane + row + 2 && host[at - x] == 0);
            expected[at] = host[at + 1];
        }
        OK(clEnqueueWriteBufferRect(queues[0], to, CL_FALSE, SIZES(0), SIZES(4, 0, 0), region, 4 * row,
                                    4 * plane, 4 * row, 4 * plane, host, NO_EVENTS));
        HOLDS(queues[0], to, expected[i]);
        to = ramp_buffer(0, total);
        OK(clEnqueueCopyBufferRect(queues[1], from, to, SIZES(8, 1, 1), SIZES(0), region, 4 * row,
                                   4 * plane, 4 * row, 4 * plane, NO_EVENTS));
        HOLDS(queues[1], to, expected[i]);
    }
}

CASE(fills_and_copies) {
    cl_mem buffer = ramp_buffer(0, FEW);
    OK(clEnqueueFillBuffer(queues[0], buffer, (int[]){-1, -2}, 8, 0, 64, NO_EVENTS));
    OK(clEnqueueCopyBuffer(queues[0], buffer, buffer, 0, 64, 64, NO_EVENTS));
    HOLDS(queues[0], buffer, i < 32 ? -1 - i % 2 : i);
    GIVES(clEnqueueCopyBuffer(queues[0], buffer, buffer, 0, 60, 64, NO_EVENTS), CL_MEM_COPY_OVERLAP);
    GIVES(clEnqueueFillBuffer(queues[0], buffer, "abc", 3, 0, 6, NO_EVENTS), CL_INVALID_VALUE);
}

CASE(bad_arguments_fail_the_call_itself) {
    cl_mem buffer = ramp_buffer(CL_MEM_HOST_READ_ONLY, 4);
    int host[8];
    GIVES(clEnqueueReadBuffer(queues[0], buffer, CL_FALSE, 4, 16, host, NO_EVENTS), CL_INVALID_VALUE);
    GIVES(clEnqueueReadBuffer(queues[0], buffer, CL_FALSE, -4, 8, host, NO_EVENTS), CL_INVALID_VALUE);
    GIVES(clEnqueueReadBuffer(queues[0], buffer, CL_FALSE, 0, 4, host, 1, NULL, NULL),
          CL_INVALID_EVENT_WAIT_LIST);
    GIVES(clEnqueueWriteBuffer(queues[0], buffer, CL_FALSE, 0, 4, host, NO_EVENTS),
          CL_INVALID_OPERATION);
    REFUSES(CL_INVALID_BUFFER_SIZE, clCreateBuffer, context, 0, (size_t)1 << 60, NULL);
    REFUSES(CL_INVALID_HOST_PTR, clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 4, NULL);
    REFUSES(CL_INVALID_VALUE, clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, NULL);
    HOLDS(queues[0], buffer, i);
}

static atomic_int destructor_calls;
static void destructor(cl_mem buffer, void *digit) {
    (void)buffer;
    destructor_calls = 10 * destructor_calls + (intptr_t)digit;
}

CASE(destructors_run_after_the_last_use_newest_first) {
    cl_mem buffer = ramp_buffer(0, FEW);
    cl_event user_event = MAKE(clCreateUserEvent, context), used = scale(queues[0], buffer, 2, 0, user_event);
    OK(clSetMemObjectDestructorCallback(buffer, destructor, (void *)1));
    OK(clSetMemObjectDestructorCallback(buffer, destructor, (void *)2));
    OK(clReleaseMemObject(buffer));
    CHECK(destructor_calls == 0);
    OK(clSetUserEventStatus(user_event, CL_COMPLETE));
    await(used);
    EVENTUALLY(destructor_calls == 21);
}
