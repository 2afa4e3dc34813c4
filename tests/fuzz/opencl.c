/* A client's batches of orders, at the daemon's OpenCL server. */
#include "peer.h"

#include <dlfcn.h>
#include <unistd.h>

enum {
    HELLO = 1,
    DEVICE,
    PARTITION,
    CONTEXT,
    FORMATS,
    BUILD,
    BINARY,
    KERNEL,
    TRY_ARGUMENTS,
    QUEUE,
    BUFFER,
    SUB_BUFFER,
    IMAGE,
    MARKER = 18,
    LAUNCH = 21,
    MIGRATE,
    WRITE = 26,
    VERBS = 29
};
enum { OPTIONS = 4, CODE, BY_SLOT = 11, FACT_NAMES = 13 };
enum { OUR_DEVICE = 1, OUR_CONTEXT, OUR_QUEUE, OUR_BUFFER, SLOTS = 10 };

struct place {
    uint64_t slot, origin[3], row_pitch, slice_pitch;
};
struct order {
    uint16_t verb, traits;
    uint32_t wait_count;
    uint64_t tail_length, id;
    uint32_t subject, parent;
    uint64_t values[3];
    struct place source, target;
    uint64_t region[3];
};
struct fact {
    uint32_t name, index, status, size;
};

static struct service server;
static struct bytes batch, tail;

static void set_up(void) {
    void *library = dlopen("libopencl_server.so", RTLD_NOW);
    void (*permit)(void) = dlsym(library, "skiff_opencl_permit");
    void (*describe)(struct service *) = dlsym(library, "skiff_service");
    MUST(library && dlopen("stand-in-opencl.so", RTLD_NOW)); /* which is called libOpenCL.so.1 */
    setenv("SKIFF_MEMORY_QUOTA", "16MiB", true);
    setenv("SKIFF_SERVER_TIMEOUT", "0.01", true);
    permit(), describe(&server);
    listen_with((const char *[]){NULL});
}

static uint32_t slot(void) { return about(byte() % SLOTS); }

static void put_fact(void) {
    static struct bytes value;
    uint32_t name = byte() % FACT_NAMES;
    value.size = 0;
    if (name == BY_SLOT) PUT(&value, uint32_t, slot()), PUT(&value, uint32_t, PICK(-38, -41, 0));
    else if (byte() & 1)
        for (int count = byte() % 3; count > 0; count--) PUT(&value, uint64_t, slot());
    else put_input(&value, byte() % 32);
    PUT(&tail, struct fact, name, about(0), about(0), about(value.size));
    put(&tail, value.data, value.size);
    put(&tail, NULL, 8 - value.size % 8);
}

static void put_order(uint64_t id) {
    struct order order = {about(2 + byte() % VERBS), byte() % 16, .id = about(id)};
    uint32_t waits = byte() % 3;
    order.subject = order.verb >= MARKER && !rarely() ? OUR_QUEUE : slot();
    order.parent = byte() & 1 ? OUR_CONTEXT : slot();
    order.source.slot = slot(), order.target.slot = slot(), order.source.origin[0] = number();
    for (int at = 0; at < 3; at++) order.values[at] = number(), order.region[at] = number();
    tail.size = 0;
    if (order.verb == WRITE) put_payload(&tail, order.region[0] % 4096);
    else if (order.verb == CONTEXT || order.verb == MIGRATE) PUT(&tail, uint32_t, slot());
    else
        for (int facts = byte() % 4; facts > 0; facts--) put_fact();
    order.wait_count = about(waits), order.tail_length = about(tail.size);
    put(&batch, &order, sizeof order);
    while (waits--) PUT(&batch, uint64_t, id - byte() % 4);
    put(&batch, tail.data, tail.size);
    put(&batch, NULL, -tail.size % 8);
}

static void try_input(void) {
    arrive();
    batch.size = 0;
    PUT(&batch, struct order, HELLO);
    PUT(&batch, struct order, DEVICE, .subject = OUR_DEVICE);
    PUT(&batch, struct order, CONTEXT, .subject = OUR_CONTEXT, .tail_length = 4);
    PUT(&batch, uint64_t, OUR_DEVICE);
    PUT(&batch, struct order, QUEUE, .subject = OUR_QUEUE, .parent = OUR_CONTEXT,
        .source.slot = OUR_DEVICE);
    PUT(&batch, struct order, BUFFER, .subject = OUR_BUFFER, .parent = OUR_CONTEXT,
        .values = {0, 512});
    for (uint64_t id = 1; has_input() && id < 100; id++) {
        put_order(id);
        if (rarely()) put_message(&batch), batch.size = 0;
    }
    put_message(&batch);
    server.start(listener, endpoint);
    skiff_fuzz_feed(endpoint, stream.data, stream.size, 1 << 20, true);
    skiff_fuzz_end(endpoint);
    /* A client's objects last as long as its worker, which here is this process. */
    skiff_resources held = {sizeof held};
    while (skiff_live_resources(&held), held.windows) usleep(1000);
}
