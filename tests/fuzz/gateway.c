/* A client's orders and changes, at the SCIF gateway. */
#include "peer.h"

#include <dlfcn.h>

enum { SEND = 8, RECV, REGISTER, UNREGISTER, READ, WRITE, VERBS = 25, PUSHES = 32, PAGE = 4096 };

struct order {
    uint16_t verb, traits;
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

static uint64_t place(void) { return byte() % 4 * PAGE + about(byte() % 64 * 64); }

static void put_changes(struct bytes *orders) {
    for (int runs = byte() % 4; runs > 0; runs--) {
        uint64_t length = about(64 << byte() % 10);
        PUT(orders, uint64_t, place());
        PUT(orders, uint64_t, length);
        put_payload(orders, length % 40000);
    }
    put(orders, NULL, 16);
}

static void try_input(void) {
    static struct bytes orders;
    arrive();
    for (orders.size = 0; has_input() && orders.size < 200000;) {
        struct order order = {byte() & 1 ? SEND + byte() % 6 : about(byte() % VERBS), byte()};
        order.flags = number(), order.op = byte(), order.type = about(0);
        order.local = place() + byte() % 2 * number(), order.remote = place();
        order.length = order.verb == REGISTER ? about(PAGE << byte() % 4) : number();
        order.values[0] = number();
        put(&orders, &order, sizeof order);
        if (order.verb == SEND || order.verb == WRITE) put_payload(&orders, order.length % 40000);
        if (order.verb == REGISTER || order.traits & PUSHES) put_changes(&orders);
    }
    put_message(&orders);
    gateway.start(listener, endpoint);
    skiff_fuzz_feed(endpoint, stream.data, stream.size, 1 << 20, true);
    skiff_fuzz_end(endpoint);
    expect_nothing_held();
}
