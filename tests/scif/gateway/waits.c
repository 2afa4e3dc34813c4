/* Calls that block at the gateway, and what else a client may do meanwhile. */
#include "helpers.h"

static void do_nothing(int number) { (void)number; }

static void interrupt_every(long microseconds) {
    struct sigaction action = {.sa_handler = do_nothing};
    struct itimerval often = {{0, microseconds}, {0, microseconds}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
}

/* The card starts once a call of the client's was cut short, however slow the machine. It then
   pauses often, so that calls are cut short with and without bytes moved. */
static void stream(scif_epd_t epd, bool client, bool sends, int total) {
    char *data = sends ? fill(pages(total), total, 1) : pages(total);
    bool interrupted = false;
    if (client) interrupt_every(3000);
    else barrier();
    for (int at = 0; at < total;) {
        int length = client ? total - at : total / 8;
        if (!client) usleep(10000);
        int count = (sends ? scif_send : scif_recv)(epd, data + at, length, SCIF_SEND_BLOCK);
        CHECK(count > 0 || (count == -1 && errno == EINTR));
        at += count > 0 ? count : 0;
        if (count == length || interrupted) continue;
        CHECK(client);
        interrupted = true;
        interrupt_every(0);
        barrier();
        interrupt_every(3000);
    }
    interrupt_every(0);
    CHECK(matches(data, total, 1));
    CHECK(interrupted == client);
    barrier();
}

PAIR(interrupted_calls_neither_lose_nor_repeat_bytes) {
    stream(epd, host, !host, 8000);
    stream(epd, host, host, 16 * MIB);
}

static void *receive_seven(void *epd) {
    char byte;
    CHECK(scif_recv(*(scif_epd_t *)epd, &byte, 1, SCIF_RECV_BLOCK) == 1 && byte == 7);
    return NULL;
}

PAIR(a_blocked_thread_holds_up_no_other) {
    pthread_t receiver;
    if (host) {
        CHECK(pthread_create(&receiver, NULL, receive_seven, &epd) == 0);
        usleep(50000);
    }
    char *memory = fresh_window(epd, MIB, 0);
    barrier();
    if (host) {
        put(epd, 0, MIB, 1);
        fence(epd, SCIF_FENCE_INIT_PEER);
        send_token(epd);
        CHECK(pthread_join(receiver, NULL) == 0 && matches(memory, MIB, 2));
    } else {
        await_token(epd);
        CHECK(matches(memory, MIB, 1));
        put(epd, 0, MIB, 2);
        CHECK(scif_send(epd, "\7", 1, SCIF_SEND_BLOCK) == 1);
    }
    barrier();
}

PAIR(the_c_librarys_poll_follows_the_card) {
    struct scif_portID address;
    char *data = pages(MIB);
    int queued = 0, count;
    if (host) {
        scif_epd_t listener = listening(1, &address);
        CHECK(revents_of(listener, POLLIN, 0) == 0);
        CHECK(revents_of(epd, POLLIN | POLLOUT, 0) == POLLOUT);
        send_address(epd, address);
        CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
        scif_epd_t second = accepted(listener);
        CHECK(revents_of(listener, POLLIN, 0) == 0);
        CHECK(revents_of(second, POLLIN, TIMEOUT_MS) == POLLIN);
        CHECK(scif_recv(second, data, 1, 0) == 1 && revents_of(second, POLLIN, 0) == POLLIN);
        CHECK(scif_recv(second, data, 2, 0) == 1 && revents_of(second, POLLIN, 0) == 0);
        for (; revents_of(epd, POLLOUT, 200) == POLLOUT; queued += count)
            CHECK((count = scif_send(epd, data, MIB, 0)) >= 0 && queued < 64 * MIB);
        CHECK(scif_send(epd, data, 1, 0) == 0);
        CHECK(scif_send(second, &queued, sizeof queued, SCIF_SEND_BLOCK) == sizeof queued);
        CHECK(revents_of(epd, POLLOUT, TIMEOUT_MS) == POLLOUT);
        barrier();
        await_hangup(epd);
    } else {
        scif_epd_t second = scif_open();
        address = received_address(epd);
        CHECK(scif_connect(second, &address) > 0 && scif_send(second, "ab", 2, 0) == 2);
        CHECK(scif_recv(second, &queued, sizeof queued, SCIF_RECV_BLOCK) == sizeof queued);
        CHECK(scif_recv(epd, pages(queued), queued, SCIF_RECV_BLOCK) == queued);
        barrier();
        CHECK(scif_close(epd) == 0);
    }
}

PAIR(a_forked_child_uses_an_inherited_endpoint) {
    char *memory = fresh_window(epd, PAGE, 0);
    barrier();
    if (host) {
        pid_t child = fork();
        if (child == 0) {
            put(epd, 0, PAGE, 1);
            swap_tokens(epd);
            CHECK(scif_close(epd) == 0);
            exit(0);
        }
        reap(child);
        swap_tokens(epd);
        CHECK(matches(memory, PAGE, 2));
    } else {
        await_token(epd);
        CHECK(matches(memory, PAGE, 1));
        put(epd, 0, PAGE, 2);
        send_token(epd);
        swap_tokens(epd);
    }
    barrier();
}
