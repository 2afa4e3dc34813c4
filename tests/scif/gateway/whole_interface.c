/* Every part of the interface in one case, since a gateway and its workers are slow to start. */
#include "helpers.h"

#define SIZE (2 * MIB / SHRINK + 3 * PAGE) /* more than a whole number of pieces */
#define FLAGS (64 * MIB)
#define READ_ONLY (128 * MIB)

static void list_nodes(bool client) {
    uint16_t nodes[3] = {9, 9, 9}, self = 9;
    CHECK(scif_get_nodeIDs(nodes, 3, &self) == 2 && self == (client ? 0 : 1));
    CHECK(nodes[0] == 0 && nodes[1] == 1 && nodes[2] == 9);
}

/* The harness had the card connect to the client. This is the other direction. */
static scif_epd_t connect_to_card(scif_epd_t first, bool client) {
    struct scif_portID address, caller;
    scif_epd_t epd;
    if (client) {
        address = received_address(first);
        int port = scif_connect(epd = scif_open(), &address);
        CHECK(port >= SCIF_PORT_RSVD);
        send_address(epd, (struct scif_portID){0, port});
        await_token(epd);
        FAILS(scif_connect(scif_open(), &address), ECONNREFUSED);
        FAILS(scif_connect(scif_open(), &((struct scif_portID){7, address.port})), ENODEV);
        FAILS(scif_connect(epd, &address), EISCONN);
        FAILS(scif_bind(scif_open(), port), EINVAL);
    } else {
        scif_epd_t listener = listening(1, &address);
        send_address(first, address);
        CHECK(scif_accept(listener, &caller, &epd, SCIF_ACCEPT_SYNC) == 0);
        address = received_address(epd);
        CHECK(caller.node == address.node && caller.port == address.port);
        CHECK(scif_close(listener) == 0);
        send_token(epd);
    }
    return epd;
}

static void message(scif_epd_t epd, bool sends) {
    char *data = pages(SIZE);
    if (sends) CHECK(scif_send(epd, fill(data, SIZE, 1), SIZE, SCIF_SEND_BLOCK) == SIZE);
    else CHECK(scif_recv(epd, data, SIZE, SCIF_RECV_BLOCK) == SIZE && matches(data, SIZE, 1));
    CHECK(munmap(data, SIZE) == 0);
}

static void transfer(scif_epd_t epd, char *memory, bool initiates, unsigned seed) {
    if (initiates) {
        await_token(epd);
        CHECK(peer_matches(epd, 0, SIZE, seed));
        CHECK(scif_readfrom(epd, 0, SIZE, 0, 0) == 0);
        fence(epd, SCIF_FENCE_INIT_SELF);
        CHECK(matches(memory, SIZE, seed));
        fill(memory + 3, SIZE - 9, seed + 1);
        CHECK(scif_writeto(epd, 3, SIZE - 9, 5, 0) == 0);
        swap_tokens(epd);
        put(epd, 0, SIZE, seed + 2);
        barrier();
    } else {
        fill(memory, SIZE, seed);
        swap_tokens(epd);
        CHECK(matches(memory + 5, SIZE - 9, seed + 1));
        send_token(epd);
        barrier();
        fence(epd, SCIF_FENCE_INIT_PEER);
        CHECK(matches(memory, SIZE, seed + 2));
    }
}

static void write_and_signal(scif_epd_t epd, char *memory, char *flag, bool writes, unsigned seed) {
    const int both = SCIF_FENCE_INIT_SELF | SCIF_SIGNAL_LOCAL | SCIF_SIGNAL_REMOTE;
    barrier();
    if (writes) {
        fill(memory, SIZE, seed);
        CHECK(scif_writeto(epd, 0, SIZE, 0, 0) == 0);
        CHECK(scif_fence_signal(epd, FLAGS, seed, FLAGS, seed, both) == 0);
    }
    EVENTUALLY(word_at(flag) == seed);
    CHECK(matches(memory, SIZE, seed));
}

static void check_errors(scif_epd_t epd, char *memory) {
    int mark;
    FAILS(scif_writeto(epd, 0, SIZE, 1, 0), ENXIO);
    FAILS(scif_readfrom(epd, 1, SIZE, 0, 0), ENXIO);
    FAILS(scif_writeto(epd, 0, 1, READ_ONLY, 0), EPERM);
    FAILS(scif_readfrom(epd, READ_ONLY, 1, 0, 0), EPERM);
    FAILS(scif_vwriteto(epd, memory, 0, 0, 0), EINVAL);
    FAILS(scif_register(epd, memory, PAGE, 0, READ_WRITE, SCIF_MAP_FIXED), EADDRINUSE);
    FAILS(scif_unregister(epd, 0, PAGE), ENXIO);
    FAILS(scif_fence_mark(epd, 0, &mark), EINVAL);
    FAILS(scif_listen(epd, 1), EISCONN);
}

PAIR(the_whole_interface) {
    list_nodes(host);
    scif_epd_t first = epd;
    epd = connect_to_card(first, host);
    message(epd, host);
    message(epd, !host);

    char *memory = fresh_window(epd, SIZE, 0), *flag = fresh_window(epd, PAGE, FLAGS);
    window(epd, pages(PAGE), PAGE, READ_ONLY, SCIF_PROT_READ);
    CHECK(scif_register(epd, pages(PAGE), PAGE, 0, READ_WRITE, 0) == FIRST_OFFSET);
    transfer(epd, memory, host, 10);
    transfer(epd, memory, !host, 20);
    write_and_signal(epd, memory, flag, host, 30);
    write_and_signal(epd, memory, flag, !host, 40);
    check_errors(epd, memory);

    swap_tokens(epd);
    CHECK(scif_unregister(epd, 0, SIZE) == 0 && matches(memory, SIZE, 40));
    swap_tokens(epd);
    FAILS(scif_vwriteto(epd, memory, 1, 0, 0), ENXIO);
    barrier();

    /* Each side is the first to close one of the two connections. */
    scif_epd_t other = host ? first : epd;
    CHECK(scif_close(host ? epd : first) == 0 && revents_of(other, 0, TIMEOUT_MS) == POLLHUP);
    FAILS(scif_recv(other, memory, 1, SCIF_RECV_BLOCK), ECONNRESET);
    CHECK(scif_close(other) == 0);
}
