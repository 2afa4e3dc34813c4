/* A client's batches of requests, at the daemon's OpenCL server. */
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
    OPCODES = 29
};
enum { OPTIONS = 4, CODE, BY_HANDLE = 11, RECORD_NAMES = 13 };
enum { OUR_DEVICE = 1, OUR_CONTEXT, OUR_QUEUE, OUR_BUFFER, HANDLES = 10 };

struct operand {
    uint64_t handle, origin[3], row_pitch, slice_pitch;
};
struct request {
    uint16_t opcode, flags;
    uint32_t wait_count;
    uint64_t payload_length, id;
    uint32_t subject, parent;
    uint64_t values[3];
    struct operand source, target;
    uint64_t region[3];
};
struct record {
    uint32_t name, index, status, size;
};

static struct service server;
static struct bytes batch, payload;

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

static uint32_t handle(void) { return about(byte() % HANDLES); }

static void put_record(void) {
    static struct bytes value;
    uint32_t name = byte() % RECORD_NAMES;
    value.size = 0;
    if (name == BY_HANDLE)
        PUT(&value, uint32_t, handle()), PUT(&value, uint32_t, PICK(-38, -41, 0));
    else if (byte() & 1)
        for (int count = byte() % 3; count > 0; count--) PUT(&value, uint64_t, handle());
    else put_input(&value, byte() % 32);
    PUT(&payload, struct record, name, about(0), about(0), about(value.size));
    put(&payload, value.data, value.size);
    put(&payload, NULL, 8 - value.size % 8);
}

static void put_request(uint64_t id) {
    struct request request = {about(2 + byte() % OPCODES), byte() % 16, .id = about(id)};
    uint32_t waits = byte() % 3;
    request.subject = request.opcode >= MARKER && !rarely() ? OUR_QUEUE : handle();
    request.parent = byte() & 1 ? OUR_CONTEXT : handle();
    request.source.handle = handle(), request.target.handle = handle();
    request.source.origin[0] = number();
    for (int at = 0; at < 3; at++) request.values[at] = number(), request.region[at] = number();
    payload.size = 0;
    if (request.opcode == WRITE) put_payload(&payload, request.region[0] % 4096);
    else if (request.opcode == CONTEXT || request.opcode == MIGRATE)
        PUT(&payload, uint32_t, handle());
    else
        for (int records = byte() % 4; records > 0; records--) put_record();
    request.wait_count = about(waits), request.payload_length = about(payload.size);
    put(&batch, &request, sizeof request);
    while (waits--) PUT(&batch, uint64_t, id - byte() % 4);
    put(&batch, payload.data, payload.size);
    put(&batch, NULL, -payload.size % 8);
}

static void try_input(void) {
    open_endpoint();
    batch.size = 0;
    PUT(&batch, struct request, HELLO);
    PUT(&batch, struct request, DEVICE, .subject = OUR_DEVICE);
    PUT(&batch, struct request, CONTEXT, .subject = OUR_CONTEXT, .payload_length = 4);
    PUT(&batch, uint64_t, OUR_DEVICE);
    PUT(&batch, struct request, QUEUE, .subject = OUR_QUEUE, .parent = OUR_CONTEXT,
        .source.handle = OUR_DEVICE);
    PUT(&batch, struct request, BUFFER, .subject = OUR_BUFFER, .parent = OUR_CONTEXT,
        .values = {0, 512});
    for (uint64_t id = 1; has_input() && id < 100; id++) {
        put_request(id);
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
