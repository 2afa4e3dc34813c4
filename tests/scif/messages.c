/* scif_send and scif_recv. */
#include "harness.h"

PAIR(bytes_form_a_stream) {
    const int total = 24 * MIB;
    char *data = host ? fill(pages(total), total, 1) : pages(total);
    for (int at = 0, step = 1; at < total; at += step) {
        step = step * (host ? 3 : 7) + 1 < total - at ? step * (host ? 3 : 7) + 1 : total - at;
        CHECK((host ? scif_send : scif_recv)(epd, data + at, step, SCIF_SEND_BLOCK) == step);
    }
    CHECK(matches(data, total, 1));
}

CASE_ONCE(bad_arguments) {
    scif_epd_t ends[2];
    char *data = pages(2 * PAGE);
    connect_to_self(ends);
    CHECK(scif_send(scif_open(), NULL, 0, 2) == 0 && scif_recv(ends[0], NULL, 0, 2) == 0);
    FAILS(scif_send(ends[0], data, -1, 0), EINVAL);
    FAILS(scif_recv(ends[0], data, 1, 2), EINVAL);
    FAILS(scif_send(ends[0], NULL, 1, 0), EFAULT);
    FAILS(scif_recv(ends[0], data, -1, 0), EINVAL);
    FAILS(scif_send(ends[0], data, 1, 2), EINVAL);
    FAILS(scif_send(ends[0], (void *)PAGE, 1, SCIF_SEND_BLOCK), EFAULT);
    CHECK(scif_recv(scif_open(), NULL, 0, 2) == 0 && scif_recv(ends[0], data, 1, 0) == 0);
    CHECK(mprotect(data + PAGE, PAGE, PROT_READ) == 0 && scif_send(ends[0], "x", 1, 3) == 1);
    FAILS(scif_recv(ends[1], data + PAGE, 1, SCIF_RECV_BLOCK), EFAULT);
    CHECK(scif_recv(ends[1], data, 1, SCIF_RECV_BLOCK | 2) == 1 && data[0] == 'x');
}

CASE(full_and_empty_give_zero) {
    scif_epd_t ends[2];
    char *data = fill(pages(32 * MIB), 32 * MIB, 1), *copy = pages(32 * MIB);
    connect_to_self(ends);
    CHECK(scif_recv(ends[1], copy, 1, 0) == 0);
    int sent = scif_send(ends[0], data, 4095, 0), count;
    CHECK(sent == 4095);
    while (revents_of(ends[0], POLLOUT, 200) == POLLOUT) {
        CHECK((count = scif_send(ends[0], data + sent, MIB, 0)) > 0 && sent < 30 * MIB);
        sent += count;
    }
    CHECK(scif_send(ends[0], data, 1, 0) == 0);
    CHECK(scif_recv(ends[1], copy, sent, SCIF_RECV_BLOCK) == sent && matches(copy, sent, 1));
    CHECK(revents_of(ends[0], POLLOUT, TIMEOUT_MS) == POLLOUT);
}

CASE(a_signal_part_way_gives_the_count) {
    scif_epd_t ends[2];
    const int total = MIB;
    char *data = fill(pages(total), total, 1), *copy = pages(total);
    setenv("SKIFF_MESSAGE_BUFFER", "64KiB", 1);
    connect_to_self(ends);
    start_alarms(0);
    int sent = scif_send(ends[0], data, total, SCIF_SEND_BLOCK), count;
    CHECK(sent > 0 && sent < total);
    while ((count = scif_send(ends[0], data + sent, total - sent, SCIF_SEND_BLOCK)) > 0)
        sent += count;
    CHECK(count == -1 && errno == EINTR);
    for (int got = 0; got < sent; got += count) {
        while (poll(&(struct pollfd){ends[1], POLLIN, 0}, 1, -1) != 1) continue;
        CHECK((count = scif_recv(ends[1], copy + got, total - got, SCIF_RECV_BLOCK)) > 0);
    }
    FAILS(scif_recv(ends[1], copy, 1, SCIF_RECV_BLOCK), EINTR);
    CHECK(matches(copy, sent, 1) && is_zero(copy + sent, total - sent));
}

PAIR_ONCE(a_restarting_signal_leaves_a_send_waiting) {
    char *data = pages(MIB), byte;
    if (host) {
        while (revents_of(epd, POLLOUT, 100) == POLLOUT) CHECK(scif_send(epd, data, MIB, 0) > 0);
        start_alarms(SA_RESTART);
        barrier();
        send_byte(epd, 'z');
        CHECK(alarms > 0);
    } else {
        barrier();
        usleep(200000);
        for (byte = 0; byte != 'z';) {
            int count = scif_recv(epd, data, MIB, 0);
            CHECK(count >= 0);
            if (count > 0) byte = data[count - 1];
        }
    }
}

PAIR(a_close_part_way_gives_the_count) {
    char *data = pages(64 * MIB);
    if (host) {
        int sent = scif_send(epd, data, 64 * MIB, SCIF_SEND_BLOCK);
        CHECK(sent >= PAGE && sent < 64 * MIB);
        FAILS(scif_send(epd, data, 1, 0), ECONNRESET);
    } else {
        CHECK(scif_recv(epd, data, PAGE, SCIF_RECV_BLOCK) == PAGE && scif_close(epd) == 0);
    }
}

static void expect_last_bytes(scif_epd_t epd, int length) {
    char *data = pages(length + 1);
    await_hangup(epd);
    FAILS(scif_send(epd, data, 1, SCIF_SEND_BLOCK), ECONNRESET);
    CHECK(scif_recv(epd, data, length + 1, SCIF_RECV_BLOCK) == length && matches(data, length, 1));
    FAILS(scif_recv(epd, data, 1, SCIF_RECV_BLOCK), ECONNRESET);
    FAILS(scif_recv(epd, data, 1, 0), ECONNRESET);
}

static void send_last_bytes(scif_epd_t epd, int length) {
    char *data = fill(pages(length), length, 1);
    for (int at = 0; at < length; at += 1024)
        CHECK(scif_send(epd, data + at, 1024, SCIF_SEND_BLOCK) == 1024);
}

PAIR(close_loses_no_message) {
    (host ? expect_last_bytes : send_last_bytes)(epd, MIB);
    CHECK(scif_close(epd) == 0);
}

PAIR(exit_loses_no_message) {
    if (host) scif_send(epd, "never read", 10, SCIF_SEND_BLOCK);
    (host ? expect_last_bytes : send_last_bytes)(epd, MIB);
}

PAIR(a_dead_peer_ends_a_wait) {
    char byte;
    barrier();
    if (!host) _exit(0);
    FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), ECONNRESET);
    FAILS(scif_vwriteto(epd, &byte, 1, 0, 0), ECONNRESET);
    CHECK(scif_close(epd) == 0);
}

enum { THREADS = 3, RECORDS = 8, RECORD = 3 * MIB };
static scif_epd_t shared;

static void *send_records(void *letter) {
    char *record = memset(pages(RECORD), (intptr_t)letter, RECORD);
    for (int count = 0; count < RECORDS; count++)
        CHECK(scif_send(shared, record, RECORD, SCIF_SEND_BLOCK) == RECORD);
    return NULL;
}

static void *receive_records(void *unused) {
    char *record = pages(RECORD);
    for (int count = 0; count < RECORDS; count++) {
        CHECK(scif_recv(shared, record, RECORD, SCIF_RECV_BLOCK) == RECORD);
        CHECK(record[0] >= 'a' && memcmp(record, record + 1, RECORD - 1) == 0);
    }
    return unused;
}

PAIR(concurrent_calls_do_not_interleave) {
    pthread_t threads[THREADS];
    shared = epd;
    for (intptr_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, host ? send_records : receive_records,
                             (void *)('a' + index)) == 0);
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}
