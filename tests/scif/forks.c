/* Endpoints that are shared by fork, dup and exec. `ours` is connected to `theirs`. */
#include "harness.h"

#include <malloc.h>

static scif_epd_t ours, theirs;

static void set_up(void) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    ours = ends[0];
    theirs = ends[1];
}

static void check_still_connected(void) { CHECK(revents_of(theirs, 0, 50) == 0); }

/* Each side has a window of four pages at 0, and this one's is full of pattern 1. */
static void use_inherited_windows(scif_epd_t epd) {
    char *plain = pages(MIB);
    CHECK(scif_writeto(epd, 0, 4 * PAGE, 0, 0) == 0 && peer_matches(epd, 0, 4 * PAGE, 1));
    CHECK(scif_vwriteto(epd, fill(plain, 3 * PAGE, 2), 3 * PAGE, 0, SCIF_RMA_ORDERED) == 0);
    CHECK(scif_readfrom(epd, 0, 3 * PAGE, 0, 0) == 0);
    CHECK(scif_vreadfrom(epd, plain + 4 * PAGE + 1, 3 * PAGE, 0, 0) == 0);
    fence(epd, SELF);
    CHECK(matches(plain + 4 * PAGE + 1, 3 * PAGE, 2));
    CHECK(scif_fence_signal(epd, 3 * PAGE, 5, 3 * PAGE, 6, SELF | BOTH_SIDES) == 0);
    fence(epd, PEER);
    FAILS(scif_writeto(epd, 0, 1, 4 * PAGE, 0), ENXIO);
    FAILS(scif_vwriteto(epd, (void *)PAGE, 1, 0, 0), EFAULT);
}

PAIR(a_child_transfers_with_its_parents_windows) {
    char *memory = fresh_window(epd, 4 * PAGE, 0);
    if (host) fill(memory, 4 * PAGE, 1);
    barrier();
    if (host) {
        IN_CHILD {
            fill(memory, 4 * PAGE, 9); /* a copy, which is in no window */
            use_inherited_windows(epd);
            send_byte(epd, 'a');
        }
    } else {
        CHECK(recv_byte(epd) == 'a');
    }
    EVENTUALLY(word_at(memory + 3 * PAGE) == (host ? 5 : 6));
    CHECK(matches(memory, 3 * PAGE, 2));
    barrier();
}

PAIR(a_child_moves_large_buffers) {
    const int total = 9 * MIB / SHRINK & -PAGE;
    char *data = host ? fill(pages(total), total, 1) : fresh_window(epd, total, 0);
    barrier();
    IN_CHILD {
        CHECK((host ? scif_send : scif_recv)(epd, data, total, SCIF_SEND_BLOCK) == total);
        CHECK(matches(data, total, 1));
        if (host) put(epd, 1, total - 1, 2);
        CHECK(!host || peer_matches(epd, 1, total - 1, 2));
    }
    barrier();
    CHECK(host || matches(data + 1, total - 1, 2));
}

PAIR(a_child_registers_and_maps) {
    char *memory = host ? NULL : fill(fresh_window(epd, PAGE, 0), PAGE, 1);
    barrier();
    if (host) {
        IN_CHILD {
            char *own = window(epd, fill(aligned_alloc(PAGE, PAGE), PAGE, 2), PAGE, 0, READ_WRITE);
            char *view = mapped(epd, 0, PAGE);
            CHECK(matches(view, PAGE, 1) && scif_writeto(epd, 0, PAGE, 0, SCIF_RMA_SYNC) == 0);
            CHECK(matches(view, PAGE, 2) && fill(view, PAGE, 3));
            barrier();
            barrier();
            CHECK(matches(own, PAGE, 5) && scif_unregister(epd, 0, PAGE) == 0);
            CHECK(matches(own, PAGE, 5));
            free(own);
            churn_heap();
        }
    } else {
        barrier();
        CHECK(matches(memory, PAGE, 3) && peer_matches(epd, 0, PAGE, 2));
        put(epd, 0, PAGE, 4);
        char *view = mapped(epd, 0, PAGE);
        CHECK(matches(view, PAGE, 4) && scif_munmap(fill(view, PAGE, 5), PAGE) == 0);
        barrier();
    }
    barrier();
    if (!host) FAILS(scif_vwriteto(epd, "x", 1, 0, 0), ENXIO);
    barrier();
}

CASE_ONCE(windows_belong_to_the_endpoint_not_the_process) {
    set_up();
    char *memory = fill(fresh_window(ours, PAGE, 0), PAGE, 1);
    IN_CHILD {
        FAILS(scif_register(ours, pages(PAGE), PAGE, 0, READ_WRITE, SCIF_MAP_FIXED), EADDRINUSE);
        FAILS(scif_register(ours, NULL, PAGE, 0, READ_WRITE, 0), EFAULT);
        CHECK(scif_unregister(ours, 0, PAGE) == 0);
        CHECK(scif_register(ours, fill(memory, PAGE, 2), PAGE, 0, READ_WRITE, 0) == FIRST_OFFSET);
    }
    FAILS(scif_vwriteto(theirs, "x", 1, 0, 0), ENXIO);
    CHECK(peer_matches(theirs, FIRST_OFFSET, PAGE, 2));
    put(theirs, FIRST_OFFSET, PAGE, 3);
    CHECK(matches(memory, PAGE, 1) && scif_unregister(ours, FIRST_OFFSET, PAGE) == 0);
}

CASE_ONCE(a_child_registers_shared_memory) {
    set_up();
    char *memory = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    IN_CHILD window(ours, memory, PAGE, 0, READ_WRITE);
    put(theirs, 0, PAGE, 1);
    CHECK(matches(memory, PAGE, 1));
}

CASE_ONCE(a_registered_range_may_be_kept_from_children) {
    set_up();
    char *memory = fill(fresh_window(ours, PAGE, 0), PAGE, 1);
    char *target = fresh_window(theirs, PAGE, 0);
    CHECK(madvise(memory, PAGE, MADV_DONTFORK) == 0);
    IN_CHILD CHECK(scif_writeto(ours, 0, PAGE, 0, SCIF_RMA_SYNC) == 0);
    CHECK(matches(target, PAGE, 1));
    put(theirs, 0, PAGE, 2);
    CHECK(matches(memory, PAGE, 2));
}

CASE_ONCE(children_bind_listen_and_connect) {
    struct scif_portID address = {0, 0}, peer;
    scif_epd_t listener = scif_open(), client = scif_open(), made;
    int *port = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    IN_CHILD CHECK((*port = scif_bind(listener, 0)) >= SCIF_PORT_RSVD);
    address.port = *port;
    FAILS(scif_bind(listener, 0), EINVAL);
    IN_CHILD {
        FAILS(scif_connect(client, &address), ECONNREFUSED);
        CHECK(scif_listen(listener, 1) == 0);
        FAILS(scif_accept(listener, &peer, &made, 0), EAGAIN);
    }
    pid_t child = fork_child();
    if (child == 0) exit((*port = scif_connect(client, &address)) < 0);
    CHECK(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC) == 0);
    reap(child);
    send_byte(client, 'a');
    CHECK(peer.port == *port && recv_byte(made) == 'a');
}

CASE_ONCE(a_child_connects_without_blocking_and_accepts) {
    struct scif_portID address, peer;
    scif_epd_t listener = listening(1, &address), client = scif_open(), made;
    IN_CHILD {
        CHECK(fcntl(client, F_SETFL, O_NONBLOCK) == 0);
        FAILS(scif_connect(client, &address), EINPROGRESS);
        CHECK(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC) == 0);
        CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT && fcntl(made, F_GETFD) == 0);
        CHECK(peer.node == 0 && scif_connect(client, &address) == peer.port);
        send_byte(made, 'a');
    }
    CHECK(recv_byte(client) == 'a');
    await_hangup(client); /* only the child had the accepted end */
}

CASE_ONCE(a_child_polls_exactly) {
    struct scif_portID address;
    scif_epd_t unbound = scif_open(), listener = listening(1, &address);
    set_up();
    send_byte(theirs, 'a');
    CHECK(scif_close(theirs) == 0);
    await_hangup(ours);
    IN_CHILD {
        CHECK(scif_revents(unbound, POLLIN) == POLLERR);
        CHECK(scif_revents(listener, POLLOUT) == POLLERR);
        CHECK(scif_revents(listener, POLLIN) == 0);
        CHECK(scif_revents(ours, POLLIN) == (POLLIN | POLLHUP) && recv_byte(ours) == 'a');
        CHECK(scif_revents(ours, POLLIN) == POLLHUP);
    }
}

CASE_ONCE(a_childs_messages_check_their_arguments) {
    char *data = pages(32 * MIB);
    set_up();
    IN_CHILD {
        CHECK(scif_recv(ours, data, 1, 0) == 0 && scif_send(ours, NULL, 0, 2) == 0);
        FAILS(scif_send(ours, data, -1, 0), EINVAL);
        FAILS(scif_recv(ours, data, 1, 2), EINVAL);
        FAILS(scif_send(ours, (void *)PAGE, 1, 0), EFAULT);
        send_byte(theirs, 'a');
        FAILS(scif_recv(ours, "read-only", 1, SCIF_RECV_BLOCK), EFAULT);
        CHECK(revents_of(ours, POLLIN, TIMEOUT_MS) == POLLIN);
        CHECK(scif_recv(ours, data, 2, 0) == 1 && data[0] == 'a');
        CHECK(revents_of(ours, POLLIN, 0) == 0);
        int sent = scif_send(ours, data, 32 * MIB, 0);
        CHECK(sent >= 4095 && sent < 32 * MIB);
    }
}

CASE_ONCE(a_signal_interrupts_a_child) {
    struct scif_portID address, peer;
    scif_epd_t listener = listening(1, &address), client = scif_open(), made;
    char *data = pages(32 * MIB);
    set_up();
    IN_CHILD {
        start_alarms(0);
        FAILS(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC), EINTR);
        FAILS(scif_connect(client, &address), EINTR);
        FAILS(scif_recv(ours, data, 1, SCIF_RECV_BLOCK), EINTR);
        stop_alarms();
        send_byte(theirs, 'a');
        CHECK(revents_of(ours, POLLIN, TIMEOUT_MS) == POLLIN);
        start_alarms(0);
        CHECK(scif_recv(ours, data, 2, SCIF_RECV_BLOCK) == 1 && data[0] == 'a');
        int sent = scif_send(ours, data, 32 * MIB, SCIF_SEND_BLOCK);
        CHECK(sent > 0 && sent < 32 * MIB);
    }
    send_byte(theirs, 'b'); /* no abandoned call takes it */
    CHECK(recv_byte(ours) == 'b');
}

CASE_ONCE(a_restarting_signal_leaves_a_child_waiting) {
    set_up();
    pid_t child = fork_child();
    if (child == 0) {
        start_alarms(SA_RESTART);
        send_byte(ours, 'a');
        exit(recv_byte(ours) != 'b' || alarms == 0);
    }
    CHECK(recv_byte(theirs) == 'a');
    usleep(100000);
    send_byte(theirs, 'b');
    reap(child);
}

CASE_ONCE(a_killed_child_takes_no_later_message) {
    set_up();
    pid_t child = fork_child();
    if (child == 0) {
        send_byte(ours, 'a');
        exit(recv_byte(ours));
    }
    CHECK(recv_byte(theirs) == 'a');
    usleep(50000);
    kill_child(child);
    usleep(100000); /* its death is noticed in the background */
    send_byte(theirs, 'b');
    CHECK(recv_byte(ours) == 'b');
}

static void *echo_letter(void *unused) {
    send_byte(ours, recv_byte(ours));
    return unused;
}

CASE_ONCE(a_childs_waiting_thread_holds_up_no_other) {
    pthread_t thread;
    set_up();
    IN_CHILD {
        CHECK(pthread_create(&thread, NULL, echo_letter, NULL) == 0);
        usleep(50000);
        send_byte(ours, 'a');
        send_byte(theirs, 'b');
        CHECK(recv_byte(theirs) == 'a' && recv_byte(theirs) == 'b');
        CHECK(pthread_join(thread, NULL) == 0);
    }
}

CASE_ONCE(the_messages_of_several_processes_do_not_interleave) {
    enum { SENDERS = 3, RECORDS = 4, RECORD = 3 * MIB };
    pid_t senders[SENDERS];
    char *record = pages(RECORD);
    set_up();
    for (int index = 0; index < SENDERS; index++) {
        if ((senders[index] = fork_child()) != 0) continue;
        memset(record, 'a' + index, RECORD);
        for (int count = 0; count < RECORDS; count++)
            CHECK(scif_send(ours, record, RECORD, SCIF_SEND_BLOCK) == RECORD);
        exit(0);
    }
    for (int count = 0; count < SENDERS * RECORDS; count++) {
        CHECK(scif_recv(theirs, record, RECORD, SCIF_RECV_BLOCK) == RECORD);
        CHECK(record[0] >= 'a' && memcmp(record, record + 1, RECORD - 1) == 0);
    }
    for (int index = 0; index < SENDERS; index++) reap(senders[index]);
}

CASE_ONCE(a_grandchild_makes_calls_and_every_heap_stays_intact) {
    set_up();
    char *memory = window(ours, aligned_alloc(PAGE, 4 * PAGE), 4 * PAGE, 0, READ_WRITE);
    free(window(theirs, aligned_alloc(PAGE, 4 * PAGE), 4 * PAGE, MIB, SCIF_PROT_READ));
    fresh_window(theirs, 4 * PAGE, 0);
    fill(memory, 4 * PAGE, 1);
    IN_CHILD {
        char *own = window(ours, fill(aligned_alloc(PAGE, PAGE), PAGE, 7), PAGE, MIB, READ_WRITE);
        free(memory);
        IN_CHILD {
            free(fill(own, PAGE, 8));
            churn_heap();
            use_inherited_windows(ours);
            send_byte(ours, 'a');
            churn_heap();
        }
        churn_heap();
        CHECK(matches(own, PAGE, 7) && peer_matches(theirs, MIB, PAGE, 7));
        send_byte(ours, 'b');
    }
    churn_heap();
    CHECK(recv_byte(theirs) == 'a' && recv_byte(theirs) == 'b' && matches(memory, 3 * PAGE, 2));
}

ROLE(after_exec) {
    scif_epd_t epd = atoi(getenv("TEST_ACCEPTED"));
    FAILS(scif_send(atoi(getenv("TEST_OPENED")), "x", 1, 0), EBADF);
    CHECK(recv_byte(epd) == 'a' && scif_revents(epd, POLLIN | POLLOUT) == POLLOUT);
    use_inherited_windows(epd);
    CHECK(matches(mapped(epd, 0, PAGE), PAGE, 2));
    fill(fresh_window(epd, PAGE, MIB), PAGE, 3);
    send_byte(epd, 'b');
    CHECK(scif_close(epd) == 0);
}

static void export_number(const char *name, int number) {
    char text[16];
    sprintf(text, "%d", number);
    setenv(name, text, 1);
}

CASE_ONCE(an_accepted_endpoint_survives_exec) {
    set_up();
    char *memory = fill(fresh_window(theirs, 4 * PAGE, 0), 4 * PAGE, 1);
    fresh_window(ours, 4 * PAGE, 0);
    /* A high number, which nothing in the new program takes over. */
    export_number("TEST_OPENED", fcntl(ours, F_DUPFD_CLOEXEC, 500));
    export_number("TEST_ACCEPTED", theirs);
    send_byte(ours, 'a');
    IN_CHILD CHECK(execl("/proc/self/exe", "forks", "after_exec", NULL) == 0);
    CHECK(recv_byte(ours) == 'b' && matches(memory, 3 * PAGE, 2));
    CHECK(peer_matches(ours, MIB, PAGE, 3));
}

PAIR(a_fork_server_leaves_the_connection_to_its_child) {
    if (host) {
        pid_t child = fork_child();
        if (child == 0) {
            CHECK(recv_byte(epd) == 'a');
            char *memory = fresh_window(epd, PAGE, 0);
            send_byte(epd, 'b');
            CHECK(recv_byte(epd) == 'c' && matches(memory, PAGE, 1));
            send_byte(epd, 'd');
            exit(scif_close(epd));
        }
        CHECK(scif_close(epd) == 0);
        FAILS(scif_send(epd, "x", 1, 0), EBADF);
        barrier();
        reap(child);
    } else {
        barrier();
        send_byte(epd, 'a');
        CHECK(recv_byte(epd) == 'b');
        put(epd, 0, PAGE, 1);
        send_byte(epd, 'c');
        await_hangup(epd);
        CHECK(recv_byte(epd) == 'd');
    }
    barrier(); /* so it was not the parent's exit that ended the connection */
}

CASE_ONCE(a_childs_close_or_exit_leaves_the_connection) {
    set_up();
    fill(fresh_window(ours, PAGE, 0), PAGE, 1);
    IN_CHILD {
        CHECK(scif_close(ours) == 0);
        FAILS(scif_close(ours), EBADF);
    }
    IN_CHILD send_byte(ours, 'a');
    check_still_connected();
    CHECK(recv_byte(theirs) == 'a' && peer_matches(theirs, 0, PAGE, 1) && scif_close(ours) == 0);
    await_hangup(theirs);
}

CASE_ONCE(a_childs_death_may_be_the_last_close) {
    set_up();
    pid_t child = fork_child();
    if (child == 0) pause();
    CHECK(scif_close(ours) == 0);
    check_still_connected();
    kill_child(child);
    await_hangup(theirs);
}

CASE(libc_close_may_be_the_last_close) {
    set_up();
    char *memory = fill(fresh_window(ours, PAGE, 0), PAGE, 1);
    send_byte(ours, 'a');
    CHECK(close(ours) == 0);
    await_hangup(theirs);
    CHECK(recv_byte(theirs) == 'a');
    FAILS(scif_vwriteto(theirs, "x", 1, 0, 0), ECONNRESET);
    CHECK(scif_close(theirs) == 0);
    EVENTUALLY(mapping_count("scif-window") == 0);
    CHECK(matches(memory, PAGE, 1));
}

/* The old endpoint lives on, and the first call on the new one is a transfer. */
static void reuse_number(scif_epd_t listener, bool accepting) {
    set_up();
    char *old = fresh_window(theirs, PAGE, 0);
    fill(fresh_window(ours, PAGE, 0), PAGE, 1);
    int first = 200; /* whichever number comes next, it has been one of the old endpoint's */
    for (int hole; (hole = dup(2)) < first - 1;) CHECK(hole >= 0);
    for (int number = first; number < first + 20; number++)
        CHECK(dup2(ours, number) == number && scif_revents(number, POLLOUT) == POLLOUT);
    for (int number = first; number < first + 20; number++) CHECK(close(number) == 0);
    scif_epd_t fresh = accepting ? accepted(listener) : scif_open();
    CHECK(first <= fresh && fresh < first + 20);
    FAILS(scif_writeto(fresh, 0, 8, 0, SCIF_RMA_SYNC), accepting ? ENXIO : ENOTCONN);
    CHECK(is_zero(old, PAGE));
}

CASE_ONCE(a_reused_number_never_reaches_the_old_peer) {
    struct scif_portID address;
    scif_epd_t listener = listening(2, &address);
    connecting(&address);
    connecting(&address);
    IN_CHILD reuse_number(listener, false);
    IN_CHILD reuse_number(listener, true); /* which the parent carries out */
    CHECK(revents_of(listener, POLLIN, TIMEOUT_MS) == POLLIN);
    reuse_number(listener, true);
}

CASE_ONCE(libc_close_frees_a_port_and_a_number) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address), next = scif_open();
    CHECK(close(listener) == 0);
    FAILS(scif_listen(listener, 1), EBADF);
    EVENTUALLY(scif_bind(next, address.port) == address.port);
    set_up();
    CHECK(dup2(open("/dev/null", O_RDWR), ours) == ours);
    FAILS(scif_send(ours, "x", 1, 0), ENOTTY);
    await_hangup(theirs);
}

CASE_ONCE(calls_fail_once_the_opener_has_gone) {
    struct scif_portID address;
    int status;
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    scif_epd_t listener = listening(1, &address);
    pid_t opener = fork_child();
    if (opener == 0) {
        scif_epd_t epd = scif_open();
        CHECK(scif_connect(epd, &address) > 0);
        if (fork() != 0) pause();
        char byte, *memory = pages(PAGE);
        alarm(TIMEOUT_MS / 1000);
        send_byte(epd, 'a');
        FAILS(scif_recv(epd, &byte, 1, SCIF_RECV_BLOCK), ECONNRESET);
        FAILS(scif_send(epd, &byte, 1, SCIF_SEND_BLOCK), ECONNRESET);
        FAILS(scif_register(epd, memory, PAGE, 0, READ_WRITE, 0), ECONNRESET);
        FAILS(scif_mmap(NULL, PAGE, READ_WRITE, 0, epd, 0), ECONNRESET);
        FAILS(scif_vwriteto(epd, &byte, 1, 0, 0), ECONNRESET);
        FAILS(scif_fence_mark(epd, SELF, &status), ECONNRESET);
        await_hangup(epd);
        CHECK(scif_revents(epd, POLLIN) == POLLHUP && scif_close(epd) == 0);
        exit(0);
    }
    scif_epd_t epd = accepted(listener);
    CHECK(recv_byte(epd) == 'a');
    usleep(50000);
    kill_child(opener);
    CHECK(wait(&status) > 0 && status == 0);
    await_hangup(epd);
}

CASE_ONCE(a_duplicate_is_the_same_endpoint) {
    set_up();
    char *memory = fill(fresh_window(ours, 4 * PAGE, 0), 4 * PAGE, 1);
    fresh_window(theirs, 4 * PAGE, 0);
    scif_epd_t copy = dup(ours), high = fcntl(ours, F_DUPFD, 700);
    send_byte(copy, 'a');
    CHECK(scif_close(ours) == 0 && scif_get_fd(copy) == copy);
    FAILS(scif_send(ours, "x", 1, 0), EBADF);
    use_inherited_windows(copy);
    CHECK(matches(memory, 3 * PAGE, 2) && scif_close(copy) == 0);
    check_still_connected();
    IN_CHILD send_byte(high, 'b');
    CHECK(recv_byte(theirs) == 'a' && recv_byte(theirs) == 'b');
    CHECK(scif_unregister(high, 0, 4 * PAGE) == 0);
    CHECK(scif_close(high) == 0);
    await_hangup(theirs);
}

CASE_ONCE(a_duplicate_shares_the_state) {
    struct scif_portID address = {0, 0};
    scif_epd_t first = scif_open(), copy = dup(first), replaced = scif_open();
    CHECK(scif_revents(copy, POLLIN) == POLLERR);
    address.port = scif_bind(copy, 0);
    FAILS(scif_bind(first, 0), EINVAL);
    CHECK(dup2(first, replaced) == replaced && scif_listen(replaced, 1) == 0);
    CHECK(scif_close(first) == 0 && scif_close(replaced) == 0);
    scif_epd_t client = connecting(&address);
    send_byte(accepted(copy), 'a');
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT && scif_connect(client, &address) > 0);
    CHECK(recv_byte(client) == 'a' && scif_close(copy) == 0);
    CHECK(scif_bind(scif_open(), address.port) == address.port);
}

CASE_ONCE(children_leave_nothing_behind) {
    int descriptors = 0, mappings = 0;
    set_up();
    for (int round = 0; round < 60; round++) {
        if (round == 5) descriptors = descriptor_count(), mappings = mapping_count("");
        IN_CHILD {
            fresh_window(ours, PAGE, 0);
            put(theirs, 0, PAGE, 1);
            CHECK(scif_unregister(ours, 0, PAGE) == 0);
        }
    }
    EVENTUALLY(descriptor_count() <= descriptors && mapping_count("") < mappings + 40);
}

static bool forks_done;

static void *fork_and_allocate(void *unused) {
    for (int round = 0; round < 40; round++) IN_CHILD {
        alarm(TIMEOUT_MS / 1000);
        malloc_trim(0); /* it walks every free block */
        churn_heap();
        _exit(0);
    }
    __atomic_store_n(&forks_done, true, __ATOMIC_RELEASE);
    return unused;
}

CASE_ONCE(a_childs_heap_is_whole_though_another_thread_allocates_from_a_window) {
    char *blocks[64] = {0};
    unsigned seed = 1;
    pthread_t thread;
    need_userfaultfd();
    set_up();
    char *memory = window(ours, aligned_alloc(PAGE, 16 * PAGE), 16 * PAGE, 0, READ_WRITE);
    char *volatile above = malloc(2 * PAGE); /* so that the heap does not shrink */
    free(memory);
    CHECK(pthread_create(&thread, NULL, fork_and_allocate, NULL) == 0);
    while (!__atomic_load_n(&forks_done, __ATOMIC_ACQUIRE)) {
        char **block = &blocks[rand_r(&seed) % 64];
        free(*block);
        *block = malloc(1100 + rand_r(&seed) % 3000);
        if (seed % 16 == 0) usleep(1);
    }
    CHECK(pthread_join(thread, NULL) == 0);
    free(above);
}

CASE_ONCE(a_hang_up_leaves_the_locks_of_the_file_that_took_the_number) {
    struct flock lock = {.l_type = F_WRLCK};
    set_up();
    int kept = dup(ours), file = memfd_create("locked", 0);
    CHECK(dup2(file, ours) == ours && fcntl(ours, F_SETLK, &lock) == 0);
    CHECK(scif_close(theirs) == 0 && revents_of(kept, 0, TIMEOUT_MS) == POLLHUP);
    CHECK(scif_close(kept) == 0);
    IN_CHILD CHECK(fcntl(ours, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK);
}

CASE(a_transfer_follows_its_number_to_another_endpoint) {
    scif_epd_t first[2], second[2];
    connect_to_self(first);
    connect_to_self(second);
    char *old = fresh_window(first[1], PAGE, 0), *new = fresh_window(second[1], PAGE, 0);
    CHECK(dup(first[0]) >= 0 && dup2(second[0], first[0]) == first[0]);
    put(first[0], 0, PAGE, 1);
    CHECK(matches(new, PAGE, 1) && is_zero(old, PAGE));
}
