/* Readiness, as scif_poll and the C library's poll, select and epoll report it. */
#include "harness.h"

#include <sys/epoll.h>
#include <sys/resource.h>

#define BOTH (POLLIN | POLLOUT)

static int select_events(int descriptor) {
    fd_set readable, writable;
    FD_ZERO(&readable);
    FD_SET(descriptor, &readable);
    writable = readable;
    CHECK(select(descriptor + 1, &readable, &writable, NULL, &(struct timeval){0}) >= 0);
    return FD_ISSET(descriptor, &readable) * POLLIN | FD_ISSET(descriptor, &writable) * POLLOUT;
}

static int epoll_events(int descriptor) {
    struct epoll_event event = {.events = BOTH};
    int poller = epoll_create1(0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event) == 0);
    int ready = epoll_wait(poller, &event, 1, 0);
    CHECK(ready >= 0 && close(poller) == 0);
    return ready ? event.events : 0;
}

/* Asking twice shows that readiness is a level. */
static bool all_report(scif_epd_t epd, int events) {
    return revents_of(epd, BOTH, 0) == events && revents_of(epd, BOTH, 0) == events &&
           select_events(epd) == events && epoll_events(epd) == events &&
           scif_revents(epd, BOTH) == events;
}

CASE_ONCE(an_unconnected_endpoint_is_in_error) {
    scif_epd_t epd = scif_open();
    struct scif_pollepd entry = {epd, BOTH, 0};
    CHECK(scif_poll(&entry, 1, -1) == 1 && entry.revents == POLLERR);
    CHECK(scif_bind(epd, 0) > 0 && scif_revents(epd, BOTH) == POLLERR);
    CHECK(scif_revents(epd, 0) == POLLERR && scif_listen(epd, 1) == 0);
    CHECK(scif_revents(epd, POLLOUT) == POLLERR && scif_revents(epd, POLLIN) == 0);
}

CASE(every_way_of_polling_follows_a_connection) {
    struct scif_portID address;
    setenv("SKIFF_MESSAGE_BUFFER", "64KiB", 1);
    scif_epd_t listener = listening(1, &address);
    char *data = pages(MIB);
    CHECK(all_report(listener, 0));
    scif_epd_t client = connecting(&address);
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    CHECK(all_report(listener, POLLIN) && all_report(client, 0));
    scif_epd_t server = accepted(listener);
    CHECK(all_report(listener, 0) && all_report(server, POLLOUT));
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT && all_report(client, POLLOUT));
    CHECK(scif_connect(client, &address) > 0 && all_report(client, POLLOUT));

    int sent = 0;
    while (revents_of(client, POLLOUT, 100) == POLLOUT) sent += scif_send(client, data, MIB, 0);
    CHECK(revents_of(server, POLLIN, TIMEOUT_MS) == POLLIN);
    CHECK(all_report(client, 0) && all_report(server, BOTH));
    CHECK(scif_recv(server, data, sent, SCIF_RECV_BLOCK) == sent);
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT);
    CHECK(all_report(client, POLLOUT) && all_report(server, POLLOUT));

    CHECK(scif_close(client) == 0);
    await_hangup(server);
    CHECK(scif_revents(server, BOTH) == POLLHUP && (select_events(server) & POLLIN));
    CHECK((revents_of(server, BOTH, 0) & POLLHUP) && (epoll_events(server) & EPOLLHUP));
}

CASE_ONCE(a_refused_connect_is_writable) {
    struct scif_portID address;
    listening(0, &address);
    scif_epd_t client = connecting(&address);
    struct scif_pollepd entry = {client, POLLOUT, 0};
    CHECK(scif_poll(&entry, 1, -1) == 1 && all_report(client, POLLOUT));
    FAILS(scif_connect(client, &address), ECONNREFUSED);
    CHECK(scif_revents(client, POLLOUT) == POLLERR);
}

CASE(transfers_and_windows_raise_no_event) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    fresh_window(ends[0], PAGE, 0);
    put(ends[1], 0, PAGE, 1);
    CHECK(scif_fence_signal(ends[1], 0, 0, 0, 1, SELF | SCIF_SIGNAL_REMOTE) == 0);
    fence(ends[1], SELF);
    CHECK(all_report(ends[0], POLLOUT) && all_report(ends[1], POLLOUT));
    CHECK(scif_unregister(ends[0], 0, PAGE) == 0 && revents_of(ends[1], POLLIN, 20) == 0);
}

PAIR_ONCE(a_negative_timeout_waits_for_the_peer) {
    struct scif_pollepd entry = {epd, POLLIN, 0};
    if (host) {
        CHECK(scif_poll(&entry, 1, -7) == 1 && entry.revents == POLLIN && recv_byte(epd) == 'a');
        barrier();
        CHECK(scif_poll(&entry, 1, -1) == 1 && entry.revents == POLLHUP);
    } else {
        usleep(50000);
        send_byte(epd, 'a');
        barrier();
        usleep(50000);
    }
}

CASE_ONCE(other_descriptors_share_the_array) {
    scif_epd_t ends[2];
    int full[2], empty[2];
    connect_to_self(ends);
    CHECK(pipe(full) == 0 && pipe(empty) == 0 && write(full[1], "", 1) == 1);
    struct scif_pollepd entries[] = {{full[0], POLLIN, -1}, {empty[0], POLLIN, -1},
                                     {ends[0], BOTH, -1},   {ends[1], POLLIN, -1},
                                     {999, POLLIN, -1},     {-1, POLLIN, -1}};
    const short expected[] = {POLLIN, 0, POLLOUT, 0, POLLNVAL, 0};
    CHECK(scif_poll(entries, 6, -1) == 3);
    for (int index = 0; index < 6; index++) CHECK(entries[index].revents == expected[index]);
}

CASE_ONCE(the_timeout_is_narrowed_to_an_int) {
    struct scif_portID address;
    struct scif_pollepd entry = {listening(1, &address), POLLIN, 0};
    struct timespec start, end;
    alarm(TIMEOUT_MS / 1000);
    clock_gettime(CLOCK_MONOTONIC, &start);
    CHECK(scif_poll(&entry, 1, (1L << 32) + 30) == 0 && entry.revents == 0);
    clock_gettime(CLOCK_MONOTONIC, &end);
    CHECK((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec >= 30000000);
    CHECK(scif_poll(NULL, 0, 1) == 0);
}

CASE_ONCE(scif_poll_fails_as_poll_does) {
    struct scif_portID address;
    struct scif_pollepd entry = {listening(1, &address), POLLIN, 0};
    FAILS(scif_poll(NULL, 1, 0), EFAULT);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}) == 0);
    FAILS(scif_poll(calloc(101, sizeof entry), 101, 0), EINVAL);
    start_alarms(SA_RESTART); /* poll is never restarted */
    FAILS(scif_poll(&entry, 1, -1), EINTR);
}
