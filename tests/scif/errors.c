/* The errors that many calls share, and the order in which they are tested. */
#include "harness.h"

#include <skiff_scif.h>
#include <sys/resource.h>

static pid_t opener;

__attribute__((constructor)) static void note_opener(void) { opener = getpid(); }

static void window_calls_fail(scif_epd_t epd, int code) {
    char *memory = pages(PAGE);
    FAILS(scif_register(epd, memory, PAGE, 0, READ_WRITE, 0), code);
    FAILS(scif_unregister(epd, 0, PAGE), code);
    FAILS(scif_mmap(NULL, PAGE, READ_WRITE, 0, epd, 0), code);
}

/* The state is tested first, so a length or flags of 0 change nothing. */
static void transfers_fail(scif_epd_t epd, int code) {
    skiff_scalar number = {0};
    int mark = 1;
    for (size_t length = 0; length <= 8; length += 8) {
        FAILS(scif_writeto(epd, 0, length, 0, 0), code);
        FAILS(scif_readfrom(epd, 0, length, 0, 0), code);
        FAILS(scif_vwriteto(epd, &number, length, 0, 0), code);
        FAILS(scif_vreadfrom(epd, &number, length, 0, 0), code);
    }
    for (int flags = 0; flags <= SELF; flags++) {
        FAILS(scif_fence_mark(epd, flags, &mark), code);
        FAILS(scif_fence_signal(epd, 0, 0, 0, 0, flags | SCIF_SIGNAL_REMOTE), code);
    }
    FAILS(scif_fence_wait(epd, mark), code);
    FAILS(skiff_scif_writeto(epd, 0, 8, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL), code);
    FAILS(skiff_scif_vwriteto(epd, &number, 8, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL), code);
    FAILS(skiff_scif_reduce(epd, 0, 8, SKIFF_SUM, SKIFF_INT64, &number), code);
    FAILS(skiff_scif_fetch_add(epd, 0, SKIFF_INT64, number, &number), code);
    FAILS(skiff_scif_compare_swap(epd, 0, SKIFF_INT64, number, number, &number), code);
    CHECK(skiff_scif_endpoint(epd) == NULL && errno == (getpid() == opener ? code : EOPNOTSUPP));
}

static void connected_calls_fail(scif_epd_t epd, int code) {
    char byte = 0;
    window_calls_fail(epd, code);
    transfers_fail(epd, code);
    FAILS(scif_send(epd, &byte, 1, SCIF_SEND_BLOCK), code);
    FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), code);
}

static void every_call_fails(scif_epd_t epd, int code) {
    struct scif_portID address = {0, 0};
    scif_epd_t made;
    FAILS(scif_bind(epd, 0), code);
    FAILS(scif_listen(epd, 1), code);
    FAILS(scif_connect(epd, &address), code);
    FAILS(scif_accept(epd, &address, &made, 0), code);
    connected_calls_fail(epd, code);
    FAILS(scif_close(epd), code);
}

CASE_ONCE(a_closed_descriptor_gives_ebadf) {
    scif_epd_t epd = scif_open();
    CHECK(scif_close(epd) == 0);
    every_call_fails(epd, EBADF);
    every_call_fails(-1, EBADF);
    every_call_fails(INT32_MAX, EBADF);
}

CASE_ONCE(another_kind_of_file_gives_enotty) {
    int sockets[2];
    scif_epd_t epd = scif_open();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    every_call_fails(sockets[0], ENOTTY);
    CHECK(fcntl(sockets[0], F_GETFD) == 0 && revents_of(sockets[1], POLLIN, 0) == 0);
    every_call_fails(open("/dev/null", O_RDWR), ENOTTY);
    CHECK(scif_close(epd) == 0 && dup2(sockets[0], epd) == epd);
    every_call_fails(epd, ENOTTY);
}

CASE_ONCE(every_unconnected_state_gives_enotconn) {
    struct scif_portID address;
    scif_epd_t epd = scif_open(), listener = listening(1, &address);
    connected_calls_fail(epd, ENOTCONN);
    CHECK(scif_bind(epd, 0) > 0);
    connected_calls_fail(epd, ENOTCONN);
    connected_calls_fail(listener, ENOTCONN);
    connected_calls_fail(connecting(&address), ENOTCONN);
    IN_CHILD connected_calls_fail(listener, ENOTCONN);
}

CASE_ONCE(window_calls_test_their_arguments_before_the_state) {
    scif_epd_t epd = scif_open();
    FAILS(scif_register(epd, pages(PAGE), 1, 0, READ_WRITE, 0), EINVAL);
    FAILS(scif_unregister(epd, 0, 1), EINVAL);
}

CASE(a_closed_peer_gives_econnreset) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    fresh_window(ends[0], PAGE, 0);
    fresh_window(ends[1], PAGE, 0);
    CHECK(scif_close(ends[1]) == 0);
    await_hangup(ends[0]);
    connected_calls_fail(ends[0], ECONNRESET);
    IN_CHILD connected_calls_fail(ends[0], ECONNRESET);
    CHECK(scif_close(ends[0]) == 0);
}

CASE_ONCE(a_frozen_peer_is_a_lost_node) {
    pid_t child;
    char byte;
    setenv("SKIFF_PEER_TIMEOUT", "2", 1);
    scif_epd_t epd = connect_to_idle_child(&child, NULL);
    freeze(child);
    FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), ENODEV);
    connected_calls_fail(epd, ENODEV);
    CHECK(scif_close(epd) == 0);
    kill_child(child);
}

static void limit(int resource, rlim_t most) {
    struct rlimit limits;
    CHECK(getrlimit(resource, &limits) == 0);
    limits.rlim_cur = most;
    CHECK(setrlimit(resource, &limits) == 0);
}

CASE_ONCE(open_passes_on_a_lack_of_descriptors) {
    CHECK(scif_close(scif_open()) == 0);
    limit(RLIMIT_NOFILE, 3);
    FAILS(scif_open(), EMFILE);
    limit(RLIMIT_NOFILE, 100);
    CHECK(scif_bind(scif_open(), 0) > 0);
}

CASE_ONCE(a_lack_of_memory_gives_enomem) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *memory = fill(pages(MIB), MIB, 1);
    fresh_window(ends[1], MIB, 0);
    limit(RLIMIT_AS, PAGE);
    FAILS(scif_register(ends[0], memory, MIB, 0, READ_WRITE, SCIF_MAP_FIXED), ENOMEM);
    FAILS(scif_mmap(NULL, MIB, READ_WRITE, 0, ends[0], 0), ENOMEM);
    limit(RLIMIT_AS, RLIM_INFINITY);
    window(ends[0], memory, MIB, 0, READ_WRITE);
    CHECK(peer_matches(ends[1], 0, MIB, 1));
}
