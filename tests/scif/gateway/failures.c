/* Cases that need a missing, faulty or killed party, which test_failures.py provides. */
#include "helpers.h"

#include <skiff_scif.h>

#include "faulty_vendor.h"

CASE(open_fails) { FAILS(scif_open(), atoi(getenv("TEST_ERRNO"))); }

PAIR(the_vendors_errno_comes_back) {
    const size_t size = 2 * FAULTY_OFFSET;
    char *memory = fresh_window(epd, size, 0);
    barrier();
    if (host) {
        scif_epd_t listener = scif_open();
        CHECK(scif_bind(listener, 0) > 0);
        FAILS(scif_listen(listener, FAULTY_BACKLOG), EDOTDOT);
        CHECK(scif_listen(listener, 1) == 0);
        FAILS(scif_vwriteto(epd, memory, 1, FAULTY_OFFSET, 0), EHWPOISON);
        FAILS(scif_writeto(epd, 0, size, 0, 0), EHWPOISON); /* in a piece half-way through */
        put(epd, 0, FAULTY_OFFSET, 1);
    }
    swap_tokens(epd);
    CHECK(host || matches(memory, FAULTY_OFFSET, 1));
    barrier();
}

/* The child is the client here. */
CASE(a_killed_client_frees_its_ports_and_disconnects_the_card) {
    struct scif_portID address;
    char byte;
    scif_epd_t listener = listening(1, &address);
    pid_t client = fork();
    if (client == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        scif_epd_t epd = scif_open();
        CHECK(scif_connect(epd, &address) > 0);
        fresh_window(epd, PAGE, 0);
        listener = listening(1, &address);
        send_address(epd, address);
        accepted(listener);
        CHECK(false);
    }
    scif_epd_t epd = accepted(listener), successor = scif_open();
    address = received_address(epd);
    put(epd, 0, PAGE, 1);
    FAILS(scif_bind(successor, address.port), EINVAL);
    CHECK(kill(client, SIGKILL) == 0 && wait(NULL) == client);
    await_hangup(epd);
    FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), ECONNRESET);
    EVENTUALLY(scif_bind(successor, address.port) == address.port);
}

PAIR(a_killed_gateway_is_a_lost_node) {
    struct scif_portID address;
    char *memory = window(epd, fill(pages(PAGE), PAGE, 1), PAGE, 0, READ_WRITE), byte;
    scif_epd_t listener = listening(1, &address), made;
    int mark;
    barrier();
    if (!host) {
        usleep(50000); /* for the client to block */
        CHECK(kill(atoi(getenv("TEST_GATEWAY_PID")), SIGKILL) == 0);
        FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), ECONNRESET);
        return;
    }
    FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), ENODEV);
    await_hangup(epd);
    await_hangup(listener);
    FAILS(scif_send(epd, &byte, 1, 0), ENODEV);
    FAILS(scif_writeto(epd, 0, PAGE, 0, 0), ENODEV);
    FAILS(scif_fence_mark(epd, SCIF_FENCE_INIT_SELF, &mark), ENODEV);
    FAILS(scif_register(epd, pages(PAGE), PAGE, 0, READ_WRITE, 0), ENODEV);
    FAILS(scif_accept(listener, &address, &made, SCIF_ACCEPT_SYNC), ENODEV);
    CHECK(scif_close(epd) == 0 && scif_close(listener) == 0 && matches(memory, PAGE, 1));
}

/* The gateway has a memory limit of 64 MiB, and keeps two copies of each window. */
PAIR(windows_stop_short_of_the_memory_limit) {
    for (int round = 0; host && round < 2; round++) {
        fresh_window(epd, 20 * MIB, 0);
        FAILS(scif_register(epd, pages(10 * MIB), 10 * MIB, 0, READ_WRITE, 0), ENOMEM);
        CHECK(scif_unregister(epd, 0, 20 * MIB) == 0);
    }
    barrier();
}

PAIR(mmap_is_unsupported) {
    fresh_window(epd, PAGE, 0);
    barrier();
    if (host) FAILS((intptr_t)scif_mmap(NULL, PAGE, SCIF_PROT_READ, 0, epd, 0), EOPNOTSUPP);
    put(epd, 0, PAGE, 1);
    barrier();
}

PAIR(fused_operations_are_unsupported) {
    char *memory = fresh_window(epd, PAGE, 0);
    skiff_scalar one = {.i64 = 1}, result;
    barrier();
    if (host) {
        fill(memory, PAGE, 1);
        FAILS(skiff_scif_writeto(epd, 0, 8, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL), EOPNOTSUPP);
        FAILS(skiff_scif_vwriteto(epd, memory, 8, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL), EOPNOTSUPP);
        FAILS(skiff_scif_reduce(epd, 0, 8, SKIFF_SUM, SKIFF_INT64, &result), EOPNOTSUPP);
        FAILS(skiff_scif_fetch_add(epd, 0, SKIFF_INT64, one, &result), EOPNOTSUPP);
        FAILS(skiff_scif_compare_swap(epd, 0, SKIFF_INT64, one, one, &result), EOPNOTSUPP);
        CHECK(skiff_scif_endpoint(epd) == NULL && errno == EOPNOTSUPP);
    }
    swap_tokens(epd);
    CHECK(host || is_zero(memory, PAGE));
    barrier();
}
