/* One context across two daemons. */
#include "harness.h"

#include <linux/tcp.h>
#include <netinet/in.h>

static unsigned long long bytes_through_tcp(void) {
    unsigned long long total = 0;
    EACH(descriptor, 1024) {
        struct tcp_info info;
        if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0)
            total += info.tcpi_bytes_received + info.tcpi_bytes_acked;
    }
    return total;
}

CASE(a_buffer_migrates_between_daemons_directly) {
    cl_mem buffer = ramp_buffer(0, MANY);
    await(scale(queues[0], buffer, 1, 0, NULL));
    unsigned long long before = bytes_through_tcp();
    cl_event last = NULL;
    EACH(step, 6) last = scale(queues[(step + 1) % 2], buffer, 2, 1, last);
    await(last);
    CHECK(bytes_through_tcp() - before < MANY && last_error == NULL);
    HOLDS(queues[1], buffer, 64 * i + 63);
}

CASE(two_daemons_work_on_the_halves_of_one_buffer) {
    cl_mem whole = ramp_buffer(0, 2 * MANY);
    cl_event done[2];
    EACH(d, 2) done[d] = scale(queues[d], MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                               &(cl_buffer_region){4 * MANY * d, 4 * MANY}),
                               2 + d, 0, NULL);
    OK(clWaitForEvents(2, done));
    EACH(d, 2) HOLDS(queues[d], whole, (2 + i / MANY) * i);
}

CASE(migration_keeps_the_contents_unless_told_otherwise) {
    cl_mem buffers[] = {ramp_buffer(0, FEW), ramp_buffer(0, MANY)};
    EACH(b, 2) await(scale(queues[0], buffers[b], 2, 0, NULL));
    OK(clEnqueueMigrateMemObjects(queues[1], 2, buffers, 0, NO_EVENTS));
    OK(clEnqueueMigrateMemObjects(queues[1], 1, buffers, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));
    EACH(b, 2) HOLDS(queues[1], buffers[b], 2 * i);
    OK(clEnqueueMigrateMemObjects(queues[0], 1, buffers, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED,
                                  NO_EVENTS));
    await(scale(queues[0], buffers[0], 0, 9, NULL));
    HOLDS(queues[1], buffers[0], 9);
}

enum { BUFFERS = 3, BLOCK = 1024, BLOCKS = MANY / BLOCK };

/* One random command that waits for `last`, and the same done to the model. */
static cl_event random_step(cl_command_queue queue, cl_mem *buffers, int **model, cl_event last) {
    int b = rand() % BUFFERS, other = (b + 1) % BUFFERS, value = rand();
    size_t count = BLOCK * (1 + rand() % (rand() % 2 ? 4 : BLOCKS));
    size_t start = BLOCK * (rand() % (BLOCKS - count / BLOCK + 1));
    int *part = model[b] + start, *host;
    cl_event event;
    cl_mem piece;
    switch (rand() % 6) {
    case 0:
        EACH(i, count) part[i] = value ^ i;
        host = memcpy(malloc(4 * count), part, 4 * count);
        OK(clEnqueueWriteBuffer(queue, buffers[b], CL_FALSE, 4 * start, 4 * count, host, 1, &last, &event));
        return event;
    case 1:
        EACH(i, count) part[i] = value;
        OK(clEnqueueFillBuffer(queue, buffers[b], &value, 4, 4 * start, 4 * count, 1, &last, &event));
        return event;
    case 2:
        memcpy(model[other], part, 4 * count);
        OK(clEnqueueCopyBuffer(queue, buffers[b], buffers[other], 4 * start, 0, 4 * count, 1, &last, &event));
        return event;
    case 3:
        EACH(i, count) part[i] = 3u * part[i] + value;
        piece = MAKE(clCreateSubBuffer, buffers[b], 0, CL_BUFFER_CREATE_TYPE_REGION,
                     &(cl_buffer_region){4 * start, 4 * count});
        event = scale(queue, piece, 3, value, last);
        OK(clReleaseMemObject(piece));
        return event;
    case 4:
        EACH(i, MANY) model[b][i] += (unsigned)model[other][i];
        cl_kernel add = common("add");
        SET(add, 0, buffers[b]), SET(add, 1, buffers[other]);
        OK(launch(queue, add, MANY, 1, &last, &event));
        OK(clReleaseKernel(add));
        return event;
    default:
        host = MAKE(clEnqueueMapBuffer, queue, buffers[b], CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                    4 * start, 4 * count, 1, &last, NULL);
        CHECK(memcmp(host, part, 4 * count) == 0);
        host[0] = part[0] = value;
        OK(clEnqueueUnmapMemObject(queue, buffers[b], host, 0, NULL, &event));
        return event;
    }
}

CASE(random_commands_match_a_model) {
    cl_command_queue all[4] = {queues[0], queues[1]};
    cl_mem buffers[BUFFERS];
    int *model[BUFFERS];
    cl_event last;
    EACH(d, 2) all[2 + d] = MAKE(clCreateCommandQueue, context, devices[d],
                                 CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    EACH(b, BUFFERS) buffers[b] = ramp_buffer(0, MANY), model[b] = ramp(MANY);
    OK(clEnqueueMarker(all[0], &last));
    srand(atoi(getenv("TEST_SEED") ?: "1"));
    EACH(step, 400 / SHRINK) {
        cl_event next = random_step(all[rand() % 4], buffers, model, last);
        OK(clReleaseEvent(last));
        last = next;
    }
    await(last);
    EACH(b, BUFFERS) HOLDS(queues[b % 2], buffers[b], model[b][i]);
}
