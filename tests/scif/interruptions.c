/* Signal handlers and cancellation, which Intel's system calls allow at any point. */
#include "harness.h"

static scif_epd_t busy;

static void close_and_exit(int number) { exit(scif_close(busy) != 0 || number != SIGALRM); }

static void transfer_until(void (*handler)(int), scif_epd_t epd, bool host) {
    fresh_window(epd, MIB, 0);
    barrier();
    if (host) return await_hangup(epd);
    busy = epd;
    signal(SIGALRM, handler);
    ualarm(50000, 0);
    for (;;) scif_writeto(epd, 0, MIB, 0, SCIF_RMA_SYNC);
}

PAIR(a_handler_may_exit_during_a_transfer) { transfer_until(exit_at_once, epd, host); }

PAIR(a_handler_may_close_during_a_transfer) { transfer_until(close_and_exit, epd, host); }

static void *keep_receiving(void *unused) {
    for (char letter;; pthread_testcancel()) {
        struct scif_pollepd entry = {busy, POLLIN, 0};
        CHECK(scif_poll(&entry, 1, -1) == 1 && scif_recv(busy, &letter, 1, SCIF_RECV_BLOCK) == 1);
    }
    return unused;
}

PAIR(a_cancelled_thread_leaves_the_endpoint_usable) {
    busy = epd;
    for (int round = 0; host && round < 30; round++) {
        pthread_t thread;
        void *result;
        CHECK(pthread_create(&thread, NULL, keep_receiving, NULL) == 0);
        usleep(2000);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(result == PTHREAD_CANCELED && recv_byte(epd) == 'a');
    }
    while (!host && scif_send(epd, "a", 1, SCIF_SEND_BLOCK) == 1) usleep(200);
    CHECK(scif_close(epd) == 0);
}

CASE_ONCE(an_idle_poll_can_be_cancelled) {
    scif_epd_t ends[2];
    pthread_t thread;
    void *result;
    connect_to_self(ends);
    busy = ends[0];
    CHECK(pthread_create(&thread, NULL, keep_receiving, NULL) == 0 && pthread_cancel(thread) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static int stream_some(scif_epd_t epd, bool sending, char *data, int length) {
    int count = sending ? scif_send(epd, data, length, SCIF_SEND_BLOCK)
                        : scif_recv(epd, data, length, SCIF_RECV_BLOCK);
    CHECK(count > 0 || errno == EINTR);
    return count > 0 ? count : 0;
}

PAIR(handled_signals_only_interrupt_waits) {
    const int size = 8 * MIB / SHRINK;
    char *data = host ? fill(pages(size), size, 1) : pages(size);
    fresh_window(epd, size, 0);
    barrier();
    start_alarms(0);
    for (int round = 0; round < 5; round++) {
        put(epd, 0, size, round);
        CHECK(peer_matches(epd, 0, size, round));
        fresh_window(epd, MIB, size);
        CHECK(scif_writeto(epd, size, MIB, 0, 0) == 0 && scif_unregister(epd, size, MIB) == 0);
    }
    for (int done = 0; done < size;) done += stream_some(epd, host, data + done, size - done);
    CHECK(matches(data, size, 1));
    while (!stream_some(epd, !host, data, 1)) continue;
    stop_alarms();
}

CASE_ONCE(a_poll_that_has_events_is_not_interrupted) {
    scif_epd_t unconnected = scif_open();
    start_alarms(0);
    while (alarms < 200) CHECK(scif_revents(unconnected, POLLIN) == POLLERR);
}

CASE(a_connect_that_is_tried_again_after_signals_connects_once) {
    struct scif_portID address, peer;
    scif_epd_t listener = listening(1, &address), epd;
    pid_t child = fork_child();
    if (child == 0) {
        epd = scif_open();
        start_alarms(0);
        while (scif_connect(epd, &address) < 0) CHECK(errno == EINTR), usleep(100000);
        stop_alarms();
        send_byte(epd, 'c');
        exit(0);
    }
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    usleep(50000);
    CHECK(scif_accept(listener, &peer, &epd, 0) == 0 && recv_byte(epd) == 'c');
    reap(child);
}

CASE_ONCE(an_interrupted_connect_may_go_elsewhere) {
    struct scif_portID first, second;
    scif_epd_t epd = scif_open(), listener = (listening(1, &first), listening(1, &second));
    start_alarms(0);
    FAILS(scif_connect(epd, &first), EINTR);
    FAILS(scif_connect(epd, &second), EINTR);
    stop_alarms();
    scif_epd_t other = accepted(listener);
    CHECK(scif_connect(epd, &second) > 0);
    send_byte(epd, 'e');
    CHECK(recv_byte(other) == 'e');
}

CASE_ONCE(loading_leaves_errno_alone) { CHECK(errno == 0); }
