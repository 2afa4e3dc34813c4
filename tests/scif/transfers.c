/* Reads, writes, fences and signals. */
#include "harness.h"

#define LARGE (32 * MIB / SHRINK)

PAIR(every_flag_size_and_alignment) {
    const size_t sizes[] = {1, 7, 64, 65, PAGE + 1, 3 * MIB / SHRINK + 5};
    char *memory = fresh_window(epd, 8 * MIB, 0), *plain = pages(4 * MIB);
    barrier();
    for (int flags = 0, seed = 1; host && flags < 16; flags++)
        for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++, seed += 2) {
            size_t size = sizes[index];
            bool blocking = flags & (SCIF_RMA_SYNC | SCIF_RMA_USECPU);
            fill(memory + 3, size, seed);
            CHECK(scif_writeto(epd, 3, size, 61, flags) == 0);
            CHECK(scif_vreadfrom(epd, plain + 1, size, 61, flags) == 0);
            if (!blocking) fence(epd, SELF);
            CHECK(matches(plain + 1, size, seed));
            CHECK(scif_vwriteto(epd, fill(plain, size, seed + 1), size, 9, flags) == 0);
            CHECK(scif_readfrom(epd, 4 * MIB + 2, size, 9, flags) == 0);
            if (!blocking) fence(epd, SELF);
            CHECK(matches(memory + 4 * MIB + 2, size, seed + 1));
        }
    barrier();
}

PAIR(a_peer_maps_the_window_only_over_shm) {
    if (!host) fresh_window(epd, PAGE, 0);
    barrier();
    if (host) {
        put(epd, 0, PAGE, 1);
        CHECK(mapping_count("scif-window") == (strcmp(getenv("SKIFF_TRANSPORT"), "shm") == 0));
    }
    barrier();
}

PAIR(a_range_crosses_adjacent_windows) {
    const size_t each = host ? 2 * PAGE : 3 * PAGE, total = 6 * PAGE;
    for (size_t at = 0; at < total; at += each) fresh_window(epd, each, at);
    barrier();
    if (host) {
        put(epd, 5, total - 10, 1);
        CHECK(scif_readfrom(epd, 1, total - 10, 5, 0) == 0);
        CHECK(scif_writeto(epd, 1, total - 10, 8, SCIF_RMA_SYNC) == 0);
        CHECK(peer_matches(epd, 8, total - 10, 1));
    }
    barrier();
}

CASE(a_refused_transfer_moves_nothing) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    scif_epd_t epd = ends[0];
    char *source = fill(fresh_window(epd, 2 * PAGE, 0), 2 * PAGE, 1);
    window(epd, pages(PAGE), PAGE, 2 * PAGE, SCIF_PROT_WRITE);
    window(epd, pages(PAGE), PAGE, 3 * PAGE, SCIF_PROT_READ);
    char *target = pages(5 * PAGE);
    window(ends[1], target, 2 * PAGE, 0, READ_WRITE);
    window(ends[1], target + 2 * PAGE, PAGE, 2 * PAGE, SCIF_PROT_READ);
    window(ends[1], target + 4 * PAGE, PAGE, 4 * PAGE, SCIF_PROT_WRITE);
    window(ends[1], target + 3 * PAGE, PAGE, MIB, 0);
    for (int flags = 0; flags < 16; flags += SCIF_RMA_SYNC) {
        FAILS(scif_writeto(epd, 0, PAGE + 1, 4 * PAGE, flags), ENXIO);
        FAILS(scif_writeto(epd, 0, 1, 3 * PAGE, flags), ENXIO);
        FAILS(scif_writeto(epd, 4 * PAGE - 1, 2, 0, flags), ENXIO);
        FAILS(scif_writeto(epd, -1, 2, 0, flags), ENXIO);
        FAILS(scif_writeto(epd, 0, 2, -1, flags), ENXIO);
        FAILS(scif_writeto(epd, 0, 2 * PAGE, PAGE, flags), EPERM);
        FAILS(scif_writeto(epd, PAGE, 2 * PAGE, 0, flags), EPERM);
        FAILS(scif_readfrom(epd, 0, 1, 4 * PAGE, flags), EPERM);
        FAILS(scif_readfrom(epd, 3 * PAGE, 1, 0, flags), EPERM);
        FAILS(scif_writeto(epd, 0, 0, 0, flags), EINVAL);
        FAILS(scif_writeto(epd, 0, 2, INT64_MAX, flags), EINVAL);
        FAILS(scif_writeto(epd, 0, SIZE_MAX, 0, flags), EINVAL);
        FAILS(scif_readfrom(epd, 0, 2, 3 * PAGE - 1, flags), ENXIO);
        FAILS(scif_readfrom(epd, 0, 0, 0, flags), EINVAL);
        FAILS(scif_readfrom(epd, INT64_MAX, 2, 0, flags), EINVAL);
        FAILS(scif_vreadfrom(epd, source, 1, -1, flags), ENXIO);
        FAILS(scif_vwriteto(epd, source, 1, 3 * PAGE, flags), ENXIO);
        FAILS(scif_vreadfrom(epd, source, 1, 4 * PAGE, flags), EPERM);
        FAILS(scif_vwriteto(epd, source, 1, 2 * PAGE, flags), EPERM);
        FAILS(scif_vreadfrom(epd, source, 0, 0, flags), EINVAL);
        FAILS(scif_vwriteto(epd, source, 0, 0, flags), EINVAL);
        FAILS(scif_vwriteto(epd, source, 1, MIB, flags), EPERM);
        FAILS(scif_vreadfrom(epd, source, 1, MIB, flags), EPERM);
        FAILS(scif_vwriteto(epd, (void *)PAGE, 1, 0, flags), EFAULT);
        FAILS(scif_vreadfrom(epd, "read-only", 1, 0, flags), EFAULT);
    }
    FAILS(scif_writeto(epd, 0, 1, 0, 16), EINVAL);
    FAILS(scif_readfrom(epd, 0, 1, 0, 16), EINVAL);
    FAILS(scif_vwriteto(epd, source, 1, 0, 16), EINVAL);
    FAILS(scif_vreadfrom(epd, source, 1, 0, 16), EINVAL);
    fence(epd, SELF);
    CHECK(is_zero(target, 5 * PAGE) && matches(source, 2 * PAGE, 1));
    CHECK(scif_writeto(epd, 0, PAGE, 0, 16 | SCIF_RMA_SYNC) == 0 && peer_matches(epd, 0, PAGE, 1));
}

PAIR(an_ordered_write_lands_its_last_line_last) {
    const size_t size = LARGE / 2;
    char *memory = fresh_window(epd, size, 0);
    for (int round = 1; round < 5; round++) {
        barrier();
        if (host) {
            memset(memory, round, size);
            CHECK(scif_writeto(epd, 0, size, 0, SCIF_RMA_ORDERED) == 0);
        } else {
            while (word_at(memory + size - 8) >> 56 != (uint64_t)round) continue;
            for (ssize_t at = size - 65; at >= 0; at -= 509) CHECK(memory[at] == round);
        }
    }
    barrier();
}

PAIR(a_message_follows_the_writes_before_it) {
    const size_t size = 5000 * PAGE; /* more writes than the queue holds */
    char *memory = fresh_window(epd, size, 0), token;
    barrier();
    if (host) {
        fill(memory, size, 1);
        for (size_t at = 0; at < size; at += PAGE) CHECK(scif_writeto(epd, at, PAGE, at, 0) == 0);
        CHECK(scif_send(epd, memory, 1, SCIF_SEND_BLOCK) == 1);
    } else {
        CHECK(scif_recv(epd, &token, 1, SCIF_RECV_BLOCK) == 1 && matches(memory, size, 1));
    }
    barrier();
}

/* The card starts a large write, and the host learns of that by other means. */
static char *start_large_write(scif_epd_t epd, bool host) {
    char *memory = fresh_window(epd, LARGE, 0);
    barrier();
    if (!host) {
        fill(memory, LARGE, 1);
        CHECK(scif_writeto(epd, 0, LARGE, 0, 0) == 0);
    }
    barrier();
    return memory;
}

static bool has_landed(const char *memory) {
    return memory[LARGE - 1] == pattern(LARGE - 1, 1) && matches(memory, LARGE, 1);
}

PAIR(a_peer_mark_covers_the_peers_writes) {
    char *memory = start_large_write(epd, host);
    if (host) fence(epd, PEER);
    CHECK(has_landed(memory));
    barrier();
}

PAIR(a_peer_mark_covers_the_peers_reads) {
    char *memory = fresh_window(epd, LARGE, 0);
    if (host) fill(memory, LARGE, 1);
    barrier();
    CHECK(host || scif_readfrom(epd, 0, LARGE, 0, 0) == 0);
    barrier();
    fence(epd, host ? PEER : SELF);
    if (host) memset(memory + LARGE - PAGE, 0, PAGE);
    barrier();
    CHECK(host || has_landed(memory));
}

static void register_a_page(scif_epd_t epd) { fresh_window(epd, PAGE, 0); }

CASE_ONCE(marks_and_signals_do_not_wait) {
    pid_t child;
    int mark;
    setenv("SKIFF_TRANSPORT", "tcp", 1); /* where a stopped peer holds up every transfer */
    scif_epd_t epd = connect_to_idle_child(&child, register_a_page);
    char *flag = fresh_window(epd, PAGE, 0);
    freeze(child);
    CHECK(scif_vwriteto(epd, "x", 1, 0, 0) == 0 && scif_fence_mark(epd, SELF, &mark) == 0);
    CHECK(scif_fence_signal(epd, 0, 1, 0, 0, SELF | SCIF_SIGNAL_LOCAL) == 0);
    usleep(50000);
    CHECK(word_at(flag) == 0 && kill(child, SIGCONT) == 0 && scif_fence_wait(epd, mark) == 0);
    EVENTUALLY(word_at(flag) == 1);
    kill_child(child);
}

PAIR(unregister_lets_the_peers_writes_finish) {
    char *memory = start_large_write(epd, host);
    CHECK((!host || scif_unregister(epd, 0, LARGE) == 0) && has_landed(memory));
    barrier();
}

PAIR(unregister_lets_our_writes_finish) {
    char *memory = start_large_write(epd, host);
    if (!host) CHECK(scif_unregister(epd, 0, LARGE) == 0 && munmap(memory, LARGE) == 0);
    barrier();
    CHECK(!host || has_landed(memory));
}

PAIR(close_lets_the_peers_writes_finish) {
    char *memory = start_large_write(epd, host);
    CHECK((!host || scif_close(epd) == 0) && has_landed(memory));
    barrier();
}

PAIR(close_lets_our_writes_finish) {
    char *memory = start_large_write(epd, host);
    CHECK(host || scif_close(epd) == 0);
    barrier();
    CHECK(has_landed(memory));
}

static void signal_after_large_write(scif_epd_t epd, bool host, int initiator) {
    char *flag = fresh_window(epd, PAGE, 64 * MIB), *memory = start_large_write(epd, host);
    bool ours = host == (initiator == PEER);
    if (ours) CHECK(scif_fence_signal(epd, 64 * MIB, 1, 64 * MIB, 2, initiator | BOTH_SIDES) == 0);
    EVENTUALLY(word_at(flag) == (ours ? 1 : 2));
    CHECK(has_landed(memory));
    barrier();
}

PAIR(a_signal_follows_our_writes) { signal_after_large_write(epd, host, SELF); }
PAIR(a_signal_follows_the_peers_writes) { signal_after_large_write(epd, host, PEER); }

CASE(a_signal_goes_to_the_side_its_flags_select) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *here = fresh_window(ends[0], PAGE, 0), *there = fresh_window(ends[1], PAGE, 0);
    CHECK(scif_fence_signal(ends[0], 0, 1, 3, 9, SELF | SCIF_SIGNAL_LOCAL) == 0);
    CHECK(scif_fence_signal(ends[0], 3, 9, 0, 2, SELF | SCIF_SIGNAL_REMOTE) == 0);
    CHECK(scif_fence_signal(ends[0], 8, 9, 8, 3, PEER | SCIF_SIGNAL_LOCAL) == 0);
    CHECK(scif_fence_signal(ends[0], 16, 4, 16, 9, PEER | SCIF_SIGNAL_REMOTE) == 0);
    CHECK(scif_fence_signal(ends[0], 60, -1, 60, -1, SELF | BOTH_SIDES) == 0);
    const uint32_t ours[32] = {1, [4] = 4, [15] = -1, -1}, theirs[32] = {2, 0, 3, [15] = -1, -1};
    EVENTUALLY(memcmp(here, ours, sizeof ours) == 0 && memcmp(there, theirs, sizeof theirs) == 0);
}

CASE(fences_check_their_arguments) {
    scif_epd_t ends[2];
    int mark;
    connect_to_self(ends);
    for (int side = 0; side < 2; side++) {
        fresh_window(ends[side], PAGE, 0);
        window(ends[side], pages(PAGE), PAGE, PAGE, SCIF_PROT_READ);
    }
    FAILS(scif_fence_mark(ends[0], SELF | PEER, &mark), EINVAL);
    FAILS(scif_fence_mark(ends[0], SCIF_FENCE_RAS_SELF, &mark), EINVAL);
    FAILS(scif_fence_mark(ends[0], PEER | SCIF_FENCE_RAS_PEER, &mark), EINVAL);
    FAILS(scif_fence_mark(ends[0], 0, &mark), EINVAL);
    CHECK(scif_fence_mark(ends[0], SELF, &mark) == 0 && mark >> 30 == 0);
    CHECK(scif_fence_mark(ends[0], PEER, &mark) == 0 && mark >> 30 == 1);
    FAILS(scif_fence_wait(ends[0], -1), EINVAL);
    FAILS(scif_fence_signal(ends[0], 0, 0, 0, 0, SELF | BOTH_SIDES | 0x40), EINVAL);
    FAILS(scif_fence_signal(ends[0], 0, 0, 0, 0, SELF | BOTH_SIDES | SCIF_FENCE_RAS_SELF), EINVAL);
    FAILS(scif_fence_mark(ends[0], SELF, NULL), EFAULT);
    FAILS(scif_fence_signal(ends[0], 0, 0, 0, 0, SELF), EINVAL);
    FAILS(scif_fence_signal(ends[0], 0, 0, 0, 0, BOTH_SIDES), EINVAL);
    FAILS(scif_fence_signal(ends[0], 0, 0, 0, 0, SELF | PEER | BOTH_SIDES), EINVAL);
    for (int side = SCIF_SIGNAL_LOCAL; side <= SCIF_SIGNAL_REMOTE; side *= 2) {
        FAILS(scif_fence_signal(ends[0], 2, 0, 2, 0, SELF | side), EINVAL);
        FAILS(scif_fence_signal(ends[0], PAGE - 4, 0, PAGE - 4, 0, SELF | side), ENXIO);
        FAILS(scif_fence_signal(ends[0], -8, 0, -8, 0, SELF | side), ENXIO);
        FAILS(scif_fence_signal(ends[0], PAGE, 0, PAGE, 0, SELF | side), EPERM);
        FAILS(scif_fence_signal(ends[0], PAGE, 0, PAGE, 0, PEER | side), ENXIO);
    }
}

CASE_ONCE(a_local_signal_stays_queued_when_the_remote_one_fails) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *here = fresh_window(ends[0], PAGE, 0), *there = fresh_window(ends[1], PAGE, 0);
    fresh_window(ends[1], PAGE, PAGE);
    FAILS(scif_fence_signal(ends[0], 0, 1, PAGE - 4, -1, SELF | BOTH_SIDES), ENXIO);
    EVENTUALLY(word_at(here) == 1);
    CHECK(is_zero(there, PAGE));
}

CASE(marks_need_no_release_and_stay_valid) {
    scif_epd_t ends[2];
    int marks[2000];
    connect_to_self(ends);
    char *source = fill(pages(2000 * PAGE), 2000 * PAGE, 1);
    char *target = fresh_window(ends[1], 2000 * PAGE, 0);
    for (int index = 0; index < 2000; index++) {
        CHECK(scif_vwriteto(ends[0], source + index * PAGE, PAGE, index * PAGE, 0) == 0);
        CHECK(scif_fence_mark(ends[0], SELF, &marks[index]) == 0);
    }
    for (int index = 1999; index >= 0; index -= 37) {
        CHECK(scif_fence_wait(ends[0], marks[index]) == 0);
        CHECK(memcmp(source, target, (index + 1) * PAGE) == 0);
    }
    CHECK(scif_fence_wait(ends[0], marks[1999]) == 0);
}

static scif_epd_t shared;

static void *use_own_window(void *index) {
    off_t place = (intptr_t)index * MIB;
    for (int round = 0; round < 100 / SHRINK; round++) {
        char *memory = fill(pages(16 * PAGE), 16 * PAGE, place + round);
        off_t offset = scif_register(shared, memory, 16 * PAGE, 0, READ_WRITE, 0);
        CHECK(scif_writeto(shared, offset, 16 * PAGE, place, 0) == 0);
        CHECK(scif_unregister(shared, offset, 16 * PAGE) == 0 && munmap(memory, 16 * PAGE) == 0);
        CHECK(peer_matches(shared, place, 16 * PAGE, place + round));
    }
    return NULL;
}

PAIR(threads_on_both_sides_share_an_endpoint) {
    pthread_t threads[3];
    fresh_window(shared = epd, 3 * MIB, 0);
    barrier();
    for (intptr_t index = 0; index < 3; index++)
        CHECK(pthread_create(&threads[index], NULL, use_own_window, (void *)index) == 0);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
    (void)host;
    barrier();
}
