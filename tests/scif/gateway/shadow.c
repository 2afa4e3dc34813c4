/* When changes pass between a client's window and its shadow at the gateway. */
#include "helpers.h"

#include "../free_on_return.h"

static bool peer_has_flag(scif_epd_t epd, off_t offset, uint64_t value) {
    uint64_t found;
    CHECK(scif_vreadfrom(epd, &found, 8, offset, SCIF_RMA_SYNC) == 0);
    return found == value;
}

static void without_the_timer(void (*body)(scif_epd_t, bool)) {
    setenv("SKIFF_SCIF_GATEWAY_INTERVAL", "3600", 1);
    run_pair(body);
}

static void card_reads(scif_epd_t epd, bool client, unsigned seed) {
    barrier();
    CHECK(client || peer_matches(epd, 0, 2 * PAGE, seed));
    barrier();
}

static void send_changes(scif_epd_t epd, bool client) {
    char *memory = window(epd, fill(pages(2 * PAGE), 2 * PAGE, 1), 2 * PAGE, 0, READ_WRITE);
    int mark;
    card_reads(epd, client, 1);
    fill(memory, 2 * PAGE, 2);
    if (client) send_token(epd);
    card_reads(epd, client, 2);
    fill(memory, 2 * PAGE, 3);
    CHECK(!client || scif_fence_mark(epd, SCIF_FENCE_INIT_SELF, &mark) == 0);
    card_reads(epd, client, 3);
    fill(memory, 2 * PAGE, 4);
    if (client) signal_peer(epd, 0, 1);
    card_reads(epd, client, 4);
}

CASE(register_send_mark_and_signal_push_changes) { without_the_timer(send_changes); }

static void card_writes(scif_epd_t epd, bool client, off_t offset, unsigned seed) {
    barrier();
    if (!client) put(epd, offset, 2 * PAGE, seed);
    barrier();
}

static void fetch_changes(scif_epd_t epd, bool client) {
    char *memory = fresh_window(epd, 2 * PAGE, 0), *second = fresh_window(epd, 2 * PAGE, MIB);
    card_writes(epd, client, 0, 1);
    (client ? await_token : send_token)(epd);
    CHECK(!client || matches(memory, 2 * PAGE, 1));
    card_writes(epd, client, 0, 2);
    if (client) fence(epd, SCIF_FENCE_INIT_SELF);
    CHECK(!client || matches(memory, 2 * PAGE, 2));
    card_writes(epd, client, 0, 3);
    if (client) signal_peer(epd, 0, 1);
    CHECK(!client || matches(memory, 2 * PAGE, 3));
    card_writes(epd, client, 0, 4);
    CHECK(!client || (scif_unregister(epd, 0, 2 * PAGE) == 0 && matches(memory, 2 * PAGE, 4)));
    card_writes(epd, client, MIB, 5);
    CHECK(!client || (scif_close(epd) == 0 && matches(second, 2 * PAGE, 5)));
    barrier();
}

CASE(recv_wait_signal_unregister_and_close_pull_changes) { without_the_timer(fetch_changes); }

PAIR(the_timer_pushes_changes) {
    char *flag = fresh_window(epd, PAGE, 0);
    for (uint64_t round = 1; round <= 20; round++) {
        barrier();
        if (host) __atomic_store_n((uint64_t *)flag, round, __ATOMIC_RELEASE);
        else EVENTUALLY(peer_has_flag(epd, 0, round));
    }
    barrier();
}

/* They alternate byte by byte in the first lines, and in longer runs after. */
static size_t run_at(size_t at) { return at < 2 * LINE ? 1 : 4 * LINE - 3; }

PAIR(the_sides_may_change_different_bytes_of_one_word) {
    char *memory = fresh_window(epd, PAGE, 0), *due = pages(PAGE);
    for (unsigned round = 1; round <= 50; round++) {
        fill(due, PAGE, round);
        barrier();
        bool ours = host == round % 2;
        for (size_t at = 0, length; at < PAGE; at += length, ours = !ours) {
            length = at + run_at(at) < PAGE ? run_at(at) : PAGE - at;
            if (ours && host) memcpy(memory + at, due + at, length), usleep(1);
            if (ours && !host) CHECK(scif_vwriteto(epd, due + at, length, at, SCIF_RMA_SYNC) == 0);
        }
        swap_tokens(epd);
        CHECK(host ? matches(memory, PAGE, round) : peer_matches(epd, 0, PAGE, round));
    }
    barrier();
}

PAIR(the_cards_writes_never_undo_a_store_beside_them) {
    char *memory = fresh_window(epd, PAGE, 0);
    barrier();
    if (host) {
        volatile uint8_t *counter = (uint8_t *)memory;
        for (uint8_t count = 0; word_at(memory + LINE) == 0; *counter = ++count)
            CHECK(*counter == count);
        CHECK(memory[1] == 100);
    } else {
        for (char value = 1; value <= 100; value++, usleep(1000))
            CHECK(scif_vwriteto(epd, &value, 1, 1, SCIF_RMA_SYNC) == 0);
        signal_peer(epd, LINE, 1);
    }
    barrier();
}

PAIR(a_spinning_client_sees_a_signal_only_after_its_data) {
    const size_t size = 160 * PAGE, flags[] = {0, PAGE + size, 2 * PAGE + size};
    char *memory = pages(size + 3 * PAGE), *data = memory + PAGE;
    /* The flag comes before the data, after it, and in another window. */
    window(epd, memory, flags[2], 0, READ_WRITE);
    window(epd, memory + flags[2], PAGE, flags[2], READ_WRITE);
    for (uint64_t round = 1; round <= 240; round++) {
        size_t flag = flags[round % 3];
        barrier();
        if (host) {
            while (word_at(memory + flag) != round) sched_yield();
            CHECK(data[size - 1] == (char)round && memcmp(data, data + 1, size - 1) == 0);
        } else {
            memset(data, round, size);
            usleep(round * 37 % 1000); /* so that the writes meet every phase of the timer */
            CHECK(scif_writeto(epd, PAGE, size, PAGE, 0) == 0);
            signal_peer(epd, flag, round);
        }
    }
    barrier();
}

PAIR(a_page_may_be_in_two_windows_and_outlive_its_address) {
    char *memory = fresh_window(epd, PAGE, 0);
    window(epd, memory, PAGE, MIB, READ_WRITE);
    barrier();
    if (host) {
        await_token(epd);
        CHECK(matches(memory, PAGE, 1) && munmap(memory, PAGE) == 0);
        swap_tokens(epd);
        CHECK(scif_writeto(epd, 0, PAGE, 0, SCIF_RMA_SYNC) == 0);
    } else {
        put(epd, 0, PAGE, 1);
        swap_tokens(epd);
        CHECK(peer_matches(epd, MIB, PAGE, 1));
        put(epd, MIB, PAGE, 2);
        send_token(epd);
    }
    barrier();
    CHECK(host || matches(memory, PAGE, 2));
}

PAIR(a_transfer_that_overruns_the_cards_windows_moves_nothing) {
    const size_t size = 2 * MIB;
    char *memory = window(epd, fill(pages(size), size, host), size, 0, READ_WRITE);
    barrier();
    for (int flags = 0; host && flags <= SCIF_RMA_SYNC; flags += SCIF_RMA_SYNC) {
        FAILS(scif_writeto(epd, 0, size, 1, flags), ENXIO);
        FAILS(scif_readfrom(epd, 0, size, 1, flags), ENXIO);
        FAILS(scif_vwriteto(epd, memory, size, MIB, flags), ENXIO);
        FAILS(scif_vreadfrom(epd, memory, size, MIB, flags), ENXIO);
    }
    swap_tokens(epd);
    CHECK(matches(memory, size, host));
    barrier();
}

PAIR(a_plain_buffer_may_be_freed_on_return) {
    if (!host) fresh_window(epd, FREE_TEST_WINDOW, 0);
    barrier();
    if (host) transfer_and_free(epd);
    barrier();
}

PAIR(a_short_write_pushes_a_cleared_flag) {
    char *flag = fresh_window(epd, PAGE, 0);
    barrier();
    for (uint64_t round = 1; round <= 50; round++) {
        if (host) {
            __atomic_store_n((uint64_t *)flag, 0, __ATOMIC_RELEASE);
            CHECK(scif_vwriteto(epd, &round, 8, 0, SCIF_RMA_SYNC) == 0);
            EVENTUALLY(word_at(flag) == 1);
        } else {
            while (word_at(flag) != round) sched_yield();
            signal_peer(epd, 0, 1);
        }
    }
    barrier();
}

static void read_the_doorbell(scif_epd_t epd, bool client) {
    char *memory = fresh_window(epd, 2 * PAGE, 0);
    barrier();
    if (client) {
        EVENTUALLY(peer_has_flag(epd, 0, 1));
        CHECK(matches(memory + PAGE, PAGE, 1));
    } else {
        put(epd, PAGE, PAGE, 1);
        __atomic_store_n((uint64_t *)memory, 1, __ATOMIC_RELEASE);
    }
    barrier();
}

CASE(a_short_read_pulls_changes) { without_the_timer(read_the_doorbell); }

static scif_epd_t another_connection(scif_epd_t epd, bool client) {
    struct scif_portID address;
    if (client) {
        scif_epd_t second = scif_open();
        address = received_address(epd);
        CHECK(scif_connect(second, &address) > 0);
        return second;
    }
    scif_epd_t listener = listening(1, &address);
    send_address(epd, address);
    return accepted(listener);
}

static void announce_elsewhere(scif_epd_t epd, bool client) {
    scif_epd_t control = another_connection(epd, client);
    char *memory = fresh_window(epd, PAGE, 0);
    barrier();
    if (client) {
        await_token(control);
        CHECK(matches(memory, PAGE, 1));
        fill(memory, PAGE, 2);
        send_token(control);
    } else {
        put(epd, 0, PAGE, 1);
        swap_tokens(control);
        CHECK(peer_matches(epd, 0, PAGE, 2));
    }
    barrier();
}

CASE(a_message_exchanges_every_endpoints_windows) { without_the_timer(announce_elsewhere); }

static void write_and_leave(scif_epd_t epd, bool client) {
    char *memory = fresh_window(epd, MIB, 0);
    barrier();
    if (client) {
        CHECK(revents_of(epd, 0, TIMEOUT_MS) == POLLHUP && matches(memory, MIB, 1));
    } else {
        put(epd, 0, MIB, 1);
        CHECK(scif_close(epd) == 0);
    }
}

CASE(a_hang_up_follows_the_cards_last_writes) { without_the_timer(write_and_leave); }

PAIR(a_signal_on_a_page_of_its_own_follows_scattered_words) {
    uint64_t *words = (uint64_t *)fresh_window(epd, MIB, 0);
    const size_t first = PAGE / 8, last = MIB / 8 - 16;
    for (uint64_t round = 1; round <= 20; round++) {
        barrier();
        if (host) {
            while (word_at((char *)words) != round) sched_yield();
            CHECK(words[first] == round && words[last] == round);
        } else {
            for (size_t at = first; at <= last; at += 16) words[at] = round;
            CHECK(scif_writeto(epd, PAGE, MIB - PAGE, PAGE, 0) == 0);
            signal_peer(epd, 0, round);
        }
    }
    barrier();
}
