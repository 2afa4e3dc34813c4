/* Nodes, bind, listen, connect, accept and close. */
#include "harness.h"

#include <sys/epoll.h>

CASE_ONCE(nodes_come_from_the_settings) {
    uint16_t nodes[3] = {9, 9, 9}, self = 9;
    CHECK(scif_get_nodeIDs(NULL, 0, &self) == 2 && self == 0);
    setenv("SKIFF_NODES", "127.0.0.1, 127.0.0.2, 127.0.0.3", 1);
    setenv("SKIFF_NODE", "2", 1);
    CHECK(scif_get_nodeIDs(nodes, 2, &self) == 3 && self == 2);
    CHECK(nodes[0] == 0 && nodes[1] == 1 && nodes[2] == 9);
    FAILS(scif_get_nodeIDs(NULL, 1, &self), EFAULT);
    FAILS(scif_get_nodeIDs(nodes, 1, NULL), EFAULT);
}

CASE_ONCE(bad_settings_fail_open) {
    setenv("SKIFF_NODE", "2", 1);
    FAILS(scif_open(), EINVAL);
    unsetenv("SKIFF_NODE");
    setenv("SKIFF_NO_SUCH_SETTING", "1", 1);
    FAILS(scif_open(), EINVAL);
}

CASE_ONCE(other_descriptors_are_refused) {
    scif_epd_t epd = scif_open();
    CHECK(scif_get_fd(epd) == epd && fcntl(epd, F_GETFD) == FD_CLOEXEC && scif_close(epd) == 0);
    FAILS(scif_close(epd), EBADF);
    FAILS(scif_bind(-1, 0), EBADF);
    FAILS(scif_bind(STDERR_FILENO, 0), ENOTTY);
    FAILS(scif_close(STDERR_FILENO), ENOTTY);
}

CASE_ONCE(a_port_has_one_owner) {
    scif_epd_t first = scif_open(), second = scif_open();
    int port = scif_bind(first, 0);
    CHECK(port >= SCIF_PORT_RSVD);
    FAILS(scif_bind(first, 0), EINVAL);
    FAILS(scif_bind(second, port), EINVAL);
    pid_t child = fork();
    if (child == 0) {
        FAILS(scif_bind(scif_open(), port), EINVAL);
        _exit(0);
    }
    reap(child);
    setenv("SKIFF_NODE", "1", 1);
    setenv("SKIFF_NODES", "127.0.0.1,127.0.0.99", 1); /* other tests take ports of 127.0.0.2 */
    CHECK(scif_bind(scif_open(), port) == port);
    CHECK(scif_close(first) == 0 && scif_bind(second, port) == port);
}

CASE(a_port_is_free_straight_after_use) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address);
    for (int round = 0; round < 5; round++) {
        scif_epd_t client = connecting(&address);
        CHECK(scif_close(accepted(listener)) == 0 && scif_close(client) == 0);
        CHECK(scif_close(listener) == 0);
        listener = scif_open();
        CHECK(scif_bind(listener, address.port) == address.port && scif_listen(listener, 1) == 0);
    }
}

CASE_ONCE(calls_in_the_wrong_state) {
    struct scif_portID address, peer, nowhere = {7, 2000};
    scif_epd_t listener = listening(1, &address), fresh = scif_open(), ends[2], made;
    int mark;
    connect_to_self(ends);
    FAILS(scif_listen(fresh, 1), EINVAL);
    FAILS(scif_listen(listener, 1), EISCONN);
    FAILS(scif_listen(ends[0], 1), EISCONN);
    FAILS(scif_bind(listener, 0), EISCONN);
    FAILS(scif_bind(ends[1], 0), EISCONN);
    FAILS(scif_connect(fresh, NULL), EINVAL);
    FAILS(scif_connect(listener, &nowhere), ENODEV);
    FAILS(scif_connect(listener, &address), EOPNOTSUPP);
    FAILS(scif_connect(ends[1], &address), EISCONN);
    FAILS(scif_accept(fresh, &peer, &made, 0), EINVAL);
    FAILS(scif_accept(listener, NULL, &made, 0), EINVAL);
    FAILS(scif_accept(listener, &peer, &made, 2), EINVAL);
    FAILS(scif_accept(listener, &peer, &made, 0), EAGAIN);
    FAILS(scif_accept(listener, &peer, NULL, 0), EINVAL);
    FAILS(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC | 2), EINVAL);
    FAILS(scif_accept(ends[0], &peer, &made, 0), EINVAL);
    FAILS(scif_recv(listener, &mark, 1, SCIF_RECV_BLOCK), ENOTCONN);
    FAILS(scif_send(fresh, &mark, 1, 0), ENOTCONN);
    FAILS(scif_register(fresh, pages(PAGE), PAGE, 0, READ_WRITE, 0), ENOTCONN);
    FAILS(scif_writeto(listener, 0, 0, 0, 0), ENOTCONN);
    CHECK(scif_close(ends[0]) == 0 && revents_of(ends[1], 0, TIMEOUT_MS) == POLLHUP);
    FAILS(scif_connect(ends[1], &address), EINVAL);
    FAILS(scif_listen(ends[1], 1), EINVAL);
    FAILS(scif_bind(ends[1], 0), EISCONN);
    FAILS(scif_fence_mark(ends[1], SCIF_FENCE_INIT_SELF, &mark), ECONNRESET);
    FAILS(scif_unregister(ends[1], 0, PAGE), ECONNRESET);
}

CASE(connect_ends_at_accept_and_may_be_retried) {
    scif_epd_t listener = scif_open(), server;
    struct scif_portID address = {0, scif_bind(listener, 0)}, peer;
    setenv("SKIFF_NODE", "1", 1);
    scif_epd_t client = scif_open();
    int port = scif_bind(client, 0);
    FAILS(scif_connect(client, &address), ECONNREFUSED);
    CHECK(fcntl(client, F_SETFL, O_NONBLOCK) == 0);
    FAILS(scif_connect(client, &address), EINPROGRESS);
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT);
    FAILS(scif_connect(client, &address), ECONNREFUSED);

    CHECK(scif_listen(listener, 1) == 0 && revents_of(listener, POLLIN, 0) == 0);
    FAILS(scif_connect(client, &address), EINPROGRESS);
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    CHECK(revents_of(client, POLLOUT, 50) == 0);
    FAILS(scif_connect(client, &address), EINPROGRESS);
    CHECK(scif_accept(listener, &peer, &server, 0) == 0 && peer.node == 1 && peer.port == port);
    CHECK(revents_of(listener, POLLIN, 0) == 0 && fcntl(server, F_GETFD) == 0);
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT);
    CHECK(scif_connect(client, &address) == port);
    FAILS(scif_connect(client, &address), EISCONN);
}

CASE_ONCE(another_key_is_rejected) {
    struct scif_portID address;
    char *path;
    listening(1, &address);
    CHECK(asprintf(&path, "%s/another-home", getenv("HOME")) > 0);
    setenv("HOME", path, 1);
    FAILS(scif_connect(scif_open(), &address), EKEYREJECTED);
}

CASE(the_backlog_is_exact) {
    struct scif_portID address;
    listening(0, &address);
    FAILS(scif_connect(scif_open(), &address), ECONNREFUSED);
    scif_epd_t listener = listening(1, &address), queued = connecting(&address);
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    FAILS(scif_connect(scif_open(), &address), ECONNREFUSED);
    CHECK(scif_close(listener) == 0 && revents_of(queued, POLLOUT, TIMEOUT_MS) == POLLOUT);
    FAILS(scif_connect(queued, &address), ECONNREFUSED);
}

CASE_ONCE(requests_are_accepted_in_order_up_to_the_backlog) {
    struct scif_portID address, peer;
    struct scif_pollepd later[3];
    scif_epd_t listener = listening(3, &address), first = connecting(&address), made;
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    for (int index = 0; index < 3; index++)
        later[index] = (struct scif_pollepd){connecting(&address), POLLOUT, 0};
    CHECK(scif_poll(later, 3, TIMEOUT_MS) == 1);
    for (int index = 0; index < 3; index++)
        FAILS(scif_connect(later[index].epd, &address),
              later[index].revents ? ECONNREFUSED : EINPROGRESS);
    CHECK(scif_accept(listener, &peer, &made, 0) == 0);
    CHECK(revents_of(first, POLLOUT, TIMEOUT_MS) == POLLOUT);
    CHECK(peer.node == 0 && scif_connect(first, &address) == peer.port);
    for (int index = 0; index < 2; index++) CHECK(scif_accept(listener, &peer, &made, 0) == 0);
    FAILS(scif_accept(listener, &peer, &made, 0), EAGAIN);
}

CASE_ONCE(a_withdrawn_request_leaves_the_queue) {
    struct scif_portID address, peer;
    scif_epd_t listener = listening(1, &address), client = connecting(&address), made;
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN && scif_close(client) == 0);
    EVENTUALLY(scif_revents(listener, POLLIN) == 0);
    FAILS(scif_accept(listener, &peer, &made, 0), EAGAIN);
    CHECK(revents_of(listener, POLLIN, 0) == 0);
    client = connecting(&address);
    send_byte(accepted(listener), 'a');
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT && scif_connect(client, &address) > 0);
    CHECK(recv_byte(client) == 'a');
}

static struct scif_portID idle_listener;

static void *connect_until_refused(void *epd) {
    FAILS(scif_connect((intptr_t)epd, &idle_listener), ECONNREFUSED);
    return NULL;
}

CASE_ONCE(a_connecting_endpoint_is_busy) {
    pthread_t thread;
    scif_epd_t listener = listening(2, &idle_listener), blocked = scif_open();
    CHECK(pthread_create(&thread, NULL, connect_until_refused, (void *)(intptr_t)blocked) == 0);
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    FAILS(scif_connect(blocked, &idle_listener), EISCONN);
    scif_epd_t both[2] = {blocked, connecting(&idle_listener)};
    for (int index = 0; index < 2; index++) {
        FAILS(scif_bind(both[index], 0), EISCONN);
        FAILS(scif_listen(both[index], 1), EISCONN);
    }
    CHECK(scif_close(listener) == 0 && pthread_join(thread, NULL) == 0);
    FAILS(scif_bind(blocked, 0), EINVAL); /* connect bound it */
    CHECK(scif_listen(blocked, 1) == 0);
}

CASE_ONCE(o_nonblock_affects_only_connect) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address);
    const int total = 12 * MIB; /* more than the queue holds */
    char *data = pages(total);
    pid_t child = fork_child();
    if (child == 0) {
        scif_epd_t epd = scif_open();
        usleep(50000);
        CHECK(scif_connect(epd, &address) > 0);
        usleep(50000);
        send_byte(epd, 'a');
        usleep(50000);
        CHECK(scif_recv(epd, data, total, SCIF_RECV_BLOCK) == total);
        exit(0);
    }
    CHECK(fcntl(listener, F_SETFL, O_NONBLOCK) == 0);
    scif_epd_t epd = accepted(listener);
    CHECK(fcntl(epd, F_SETFL, O_NONBLOCK) == 0 && recv_byte(epd) == 'a');
    CHECK(scif_send(epd, data, total, SCIF_SEND_BLOCK) == total);
    reap(child);
}

CASE(readiness_follows_the_stream) {
    scif_epd_t ends[2];
    char bytes[2] = "ab";
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    CHECK(scif_revents(scif_open(), POLLIN) == POLLERR);
    connect_to_self(ends);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[1], &event) == 0);
    CHECK(revents_of(ends[1], POLLIN | POLLOUT, 0) == POLLOUT);
    CHECK(scif_send(ends[0], bytes, 2, 0) == 2 && epoll_wait(poller, &event, 1, TIMEOUT_MS) == 1);
    CHECK(scif_recv(ends[1], bytes, 1, 0) == 1 && revents_of(ends[1], POLLIN, 0) == POLLIN);
    CHECK(scif_recv(ends[1], bytes, 1, 0) == 1 && epoll_wait(poller, &event, 1, 0) == 0);
    CHECK(scif_send(ends[0], bytes, 1, 0) == 1 && scif_close(ends[0]) == 0);
    await_hangup(ends[1]);
    CHECK(scif_revents(ends[1], POLLIN | POLLOUT) == (POLLIN | POLLHUP));
    CHECK(scif_recv(ends[1], bytes, 2, 0) == 1 && scif_revents(ends[1], POLLIN) == POLLHUP);
    CHECK(scif_close(ends[1]) == 0 && scif_revents(ends[1], POLLIN) == POLLNVAL);
}

CASE(success_leaves_errno_alone) {
    scif_epd_t ends[2];
    uint16_t self;
    char *memory = pages(PAGE);
    connect_to_self(ends);
    errno = EDOM;
    scif_epd_t epd = scif_open();
    CHECK(scif_bind(epd, 0) > 0 && scif_listen(epd, 1) == 0 && scif_close(epd) == 0);
    CHECK(scif_get_nodeIDs(NULL, 0, &self) == 2 && scif_recv(ends[0], memory, 1, 0) == 0);
    window(ends[0], memory, PAGE, 0, READ_WRITE);
    put(ends[1], 0, PAGE, 1);
    fence(ends[0], SCIF_FENCE_INIT_PEER);
    CHECK(getenv("SKIFF_SCIF_GATEWAY") || scif_munmap(mapped(ends[1], 0, PAGE), PAGE) == 0);
    CHECK(scif_get_fd(epd) == epd);
    CHECK(scif_fence_signal(ends[1], 0, 0, 0, 1, SELF | SCIF_SIGNAL_REMOTE) == 0);
    send_byte(ends[0], 'a');
    CHECK(recv_byte(ends[1]) == 'a' && scif_revents(ends[0], POLLIN) == 0);
    IN_CHILD {
        errno = EDOM; /* fork promises nothing */
        send_byte(ends[0], 'b');
        put(ends[1], 0, PAGE, 2);
        CHECK(scif_close(ends[0]) == 0 && errno == EDOM);
    }
    errno = EDOM;
    CHECK(scif_unregister(ends[0], 0, PAGE) == 0 && scif_close(ends[0]) == 0 && errno == EDOM);
}

static void *close_soon(void *epd) {
    usleep(200000);
    CHECK(scif_close(*(scif_epd_t *)epd) == 0);
    return NULL;
}

#define ENDED_BY_CLOSE(epd, call)                                   \
    do {                                                            \
        pthread_t closer;                                           \
        CHECK(pthread_create(&closer, NULL, close_soon, &epd) == 0); \
        CHECK(call);                                                \
        pthread_join(closer, NULL);                                 \
    } while (0)

static bool interrupted(int result) { return result == -1 && (errno == EINTR || errno == EBADF); }

CASE(close_wakes_a_blocked_thread) {
    struct scif_portID address, peer;
    scif_epd_t listener = listening(1, &address), client = scif_open(), ends[2], made;
    char *data = pages(64 * MIB);
    ENDED_BY_CLOSE(listener, interrupted(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC)));
    listening(1, &address);
    ENDED_BY_CLOSE(client, interrupted(scif_connect(client, &address)));
    connect_to_self(ends);
    ENDED_BY_CLOSE(ends[0], interrupted(scif_recv(ends[0], data, 1, SCIF_RECV_BLOCK)));
    connect_to_self(ends);
    ENDED_BY_CLOSE(ends[0], scif_send(ends[0], data, 64 * MIB, SCIF_SEND_BLOCK) < 64 * MIB);
}

CASE(a_signal_interrupts_a_wait) {
    struct scif_portID address, peer;
    scif_epd_t listener = listening(1, &address), ends[2], made;
    connect_to_self(ends);
    start_alarms(0);
    FAILS(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC), EINTR);
    FAILS(scif_connect(scif_open(), &address), EINTR);
    FAILS(scif_recv(ends[0], &made, 1, SCIF_RECV_BLOCK), EINTR);
}

CASE_ONCE(a_restarting_signal_does_not_end_accept_or_connect) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address);
    pid_t child = fork_child();
    start_alarms(SA_RESTART);
    if (child == 0) {
        EVENTUALLY(alarms > 5);
        CHECK(scif_connect(scif_open(), &address) > 0 && scif_connect(scif_open(), &address) > 0);
        exit(0);
    }
    accepted(listener);
    alarms = 0;
    EVENTUALLY(alarms > 5);
    accepted(listener);
    reap(child);
}

PAIR(a_restarting_signal_does_not_end_recv) {
    char byte = 1;
    if (host) {
        start_alarms(SA_RESTART);
        barrier();
        CHECK(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK) == 1 && alarms > 0);
    } else {
        barrier();
        usleep(200000);
        CHECK(scif_send(epd, &byte, 1, SCIF_SEND_BLOCK) == 1);
    }
}

static void connect_and_close(void) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    munmap(window(ends[0], pages(PAGE), PAGE, 0, READ_WRITE), PAGE);
    CHECK(scif_close(ends[0]) == 0 && scif_close(ends[1]) == 0);
}

CASE(connections_leak_no_descriptors) {
    /* Each new endpoint starts a progress thread, with its descriptors, until all of them run. */
    setenv("SKIFF_PROGRESS_THREADS", "4", 1);
    for (int round = 0; round < 4; round++) connect_and_close();
    int before = descriptor_count();
    for (int round = 0; round < 30; round++) connect_and_close();
    EVENTUALLY(descriptor_count() <= before);
}
