/* Threads that share an endpoint lose no update. */
#include <pthread.h>

#include "pair.h"

enum { THREADS = 4, ITERATIONS = 200, TICKETS = 0, SWAPPED = 8, REAL = 16 };

static int times_given[THREADS * ITERATIONS];

static void owner(skiff_endpoint *peer) {
    skiff_scalar *cells = register_window(peer, 0, 3 * sizeof *cells, READ_WRITE);
    announce_windows(peer);
    barrier();
    EXPECT(cells[0].u64, THREADS * ITERATIONS);
    EXPECT(cells[1].u64, THREADS * ITERATIONS);
    CHECK(cells[2].f64 == THREADS * ITERATIONS / 2);
}

static void *update(void *peer) {
    uint16_t guess = 0, old;
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        uint64_t ticket;
        double real;
        OK(RUN(peer, .kind = SKIFF_FETCH_ADD, .type = SKIFF_UINT64, .offset = TICKETS, .length = 8,
               .operand.u64 = 1, .local = &ticket));
        CHECK(ticket < THREADS * ITERATIONS);
        __atomic_add_fetch(&times_given[ticket], 1, __ATOMIC_RELAXED);
        OK(RUN(peer, .kind = SKIFF_FETCH_ADD, .type = SKIFF_FLOAT64, .offset = REAL, .length = 8,
               .operand.f64 = 0.5, .local = &real));
        for (;; guess = old) {
            OK(RUN(peer, .kind = SKIFF_COMPARE_SWAP, .type = SKIFF_UINT16, .offset = SWAPPED,
                   .length = 2, .expected.u16 = guess, .operand.u16 = guess + 1, .local = &old));
            if (old == guess) break;
        }
    }
    return NULL;
}

static void client(skiff_endpoint *peer) {
    pthread_t threads[THREADS];
    barrier();
    for (int i = 0; i < THREADS; i++) OK(pthread_create(&threads[i], NULL, update, peer));
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
    for (int i = 0; i < THREADS * ITERATIONS; i++) EXPECT(times_given[i], 1);
    barrier();
}
