/* Fuzzes the SCIF gateway with a client's requests and changes to windows. */
#include "peer.h"

#include <dlfcn.h>

enum { SEND = 8, RECV, REGISTER, UNREGISTER, READ, WRITE, OPCODES = 25, PUSH = 32, PAGE = 4096 };

struct request {
    uint16_t opcode, options;
    int32_t flags, op, type;
    uint64_t local, remote, length, values[3];
};

static struct service gateway;

static void set_up(void) {
    void *library = dlopen("libscif_gateway.so", RTLD_NOW);
    const char *(*load)(const char *) = dlsym(library, "skiff_gateway_load");
    void (*describe)(struct service *) = dlsym(library, "skiff_service");
    setenv("SKIFF_MEMORY_QUOTA", "1MiB", true);
    MUST(library && load("stand-in-scif.so") == NULL);
    describe(&gateway);
    listen_with((const char *[]){NULL});
}

static uint64_t offset(void) { return byte() % 4 * PAGE + about(byte() % 64 * 64); }

static void put_changes(struct bytes *requests) {
    for (int runs = byte() % 4; runs > 0; runs--) {
        uint64_t length = about(64 << byte() % 10);
        PUT(requests, uint64_t, offset());
        PUT(requests, uint64_t, length);
        put_payload(requests, length % 40000);
    }
    put(requests, NULL, 16);
}

static void try_input(void) {
    static struct bytes requests;
    open_endpoint();
    for (requests.size = 0; has_input() && requests.size < 200000;) {
        struct request request = {byte() & 1 ? SEND + byte() % 6 : about(byte() % OPCODES), byte()};
        request.flags = number(), request.op = byte(), request.type = about(0);
        request.local = offset() + byte() % 2 * number(), request.remote = offset();
        request.length = request.opcode == REGISTER ? about(PAGE << byte() % 4) : number();
        request.values[0] = number();
        put(&requests, &request, sizeof request);
        if (request.opcode == SEND || request.opcode == WRITE)
            put_payload(&requests, request.length % 40000);
        if (request.opcode == REGISTER || request.options & PUSH) put_changes(&requests);
    }
    put_message(&requests);
    gateway.start(listener, endpoint);
    skiff_fuzz_feed(endpoint, stream.data, stream.size, 1 << 20, true);
    skiff_fuzz_end(endpoint);
    expect_nothing_held();
}
