/* When the program may reuse its memory, and what still arrives when the program ends. */
#include "harness.h"

#include <skiff_scif.h>

#include "free_on_return.h"

PAIR(a_plain_buffer_may_be_freed_on_return) {
    fresh_window(epd, FREE_TEST_WINDOW, 0);
    barrier();
    if (host) transfer_and_free(epd);
    if (host) IN_CHILD transfer_and_free(epd);
    barrier();
}

PAIR(a_fused_writes_buffer_may_be_freed_on_return) {
    int64_t *sums = (int64_t *)fresh_window(epd, MIB, 0);
    barrier();
    for (size_t round = 0; host && round < 20; round++) {
        size_t size = round % 2 ? MIB : PAGE;
        int64_t *ones = (int64_t *)pages(size);
        for (size_t at = 0; at < size / 8; at++) ones[at] = 1;
        CHECK(skiff_scif_vwriteto(epd, ones, size, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL) == 0);
        replace((char *)ones, size);
    }
    fence(epd, SELF);
    barrier();
    for (size_t at = 0; !host && at < MIB / 8; at++) CHECK(sums[at] == (at < PAGE / 8 ? 20 : 10));
}

PAIR(a_plain_write_sends_what_an_earlier_read_brings) {
    char *memory = fresh_window(epd, 4 * MIB, 0);
    if (!host) fill(memory, 2 * MIB, 1);
    barrier();
    if (host) {
        CHECK(scif_readfrom(epd, 0, 2 * MIB, 0, 0) == 0);
        CHECK(scif_vwriteto(epd, memory + 2 * MIB - PAGE, PAGE, 3 * MIB, 0) == 0);
        fence(epd, SELF);
    }
    barrier();
    CHECK(host || memcmp(memory + 3 * MIB, memory + 2 * MIB - PAGE, PAGE) == 0);
}

/* Memory that a file backs cannot be taken from a peer that stores into it directly. */
CASE_ONCE(closing_says_if_a_stopped_peer_may_still_write) {
    pid_t child;
    int file = memfd_create("shared", 0);
    CHECK(ftruncate(file, 2 * PAGE) == 0);
    char *shared = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
    setenv("SKIFF_PEER_TIMEOUT", "2", 1);
    scif_epd_t epd = connect_to_idle_child(&child, NULL);
    window(epd, shared, PAGE, 0, READ_WRITE);
    window(epd, shared + PAGE, PAGE, PAGE, READ_WRITE);
    freeze(child);
    FAILS(scif_unregister(epd, 0, PAGE), ENODEV);
    FAILS(scif_close(epd), ENODEV);
    FAILS(fcntl(epd, F_GETFD), EBADF);
    kill_child(child);
}

static scif_epd_t last;

static void write_large(void) {
    send_byte(last, 'z');
    CHECK(scif_writeto(last, 0, 32 * MIB, 0, 0) == 0);
}

/* The receiver is stopped while the sender begins to exit, so no socket can hold the rest. */
static void check_arrival(void (*leave)(void), bool early) {
    struct scif_portID address;
    pid_t receiver = fork_child(), sender;
    setenv("SKIFF_TRANSPORT", "tcp", 1);
    if (receiver > 0) {
        int status;
        CHECK(waitpid(receiver, &status, WUNTRACED) == receiver && WIFSTOPPED(status));
        usleep(500000);
        CHECK(kill(receiver, SIGCONT) == 0);
        return reap(receiver);
    }
    int ends[2];
    CHECK(pipe(ends) == 0);
    if ((sender = fork_child()) == 0) {
        if (early) atexit(write_large);
        CHECK(read(ends[0], &address, sizeof address) == sizeof address);
        CHECK(scif_connect(last = scif_open(), &address) > 0);
        window(last, fill(pages(32 * MIB), 32 * MIB, 1), 32 * MIB, 0, SCIF_PROT_READ);
        send_byte(last, 'r');
        CHECK(recv_byte(last) == 'r' && kill(getppid(), SIGSTOP) == 0);
        if (!early) write_large();
        leave();
    }
    scif_epd_t listener = listening(1, &address);
    CHECK(write(ends[1], &address, sizeof address) == sizeof address);
    scif_epd_t epd = accepted(listener);
    char *memory = fresh_window(epd, 32 * MIB, 0);
    send_byte(epd, recv_byte(epd));
    reap(sender);
    CHECK(recv_byte(epd) == 'z' && matches(memory, 32 * MIB, 1));
    exit(0);
}

static void exit_normally(void) { exit(0); }

static void exit_from_a_handler(void) {
    signal(SIGALRM, exit_at_once);
    ualarm(50000, 0);
    recv_byte(last);
}

CASE_ONCE(exit_waits_for_a_slow_peer) { check_arrival(exit_normally, false); }

CASE_ONCE(exit_in_a_signal_handler_waits_for_a_slow_peer) {
    check_arrival(exit_from_a_handler, false);
}

CASE_ONCE(an_exit_handler_may_send) { check_arrival(exit_normally, true); }
