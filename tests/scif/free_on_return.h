/* Transfers that free each plain buffer as soon as its call has returned. */
#define FREE_TEST_WINDOW (8 * MIB)

static const size_t freed_sizes[] = {1, 1000, 60000, 70000, 3 * MIB};

/* Maps zeros over the buffer. No earlier transfer may read or change them. */
static inline void replace(char *memory, size_t length) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    CHECK(mmap(memory, length, PROT_READ | PROT_WRITE, flags, -1, 0) == memory);
}

/* The peer has a window of FREE_TEST_WINDOW bytes at offset 0. */
static inline void transfer_and_free(scif_epd_t epd) {
    for (size_t index = 0; index < sizeof freed_sizes / sizeof *freed_sizes; index++) {
        size_t size = freed_sizes[index], count = size < MIB ? 40 : 2;
        char *memory = pages(size);
        for (size_t at = 0; at < count; at++) {
            CHECK(scif_vwriteto(epd, fill(memory, size, at), size, at * size, 0) == 0);
            replace(memory, size);
        }
        for (size_t at = 0; at < count; at++) {
            CHECK(scif_vreadfrom(epd, memory, size, at * size, 0) == 0);
            replace(memory, size);
        }
        fence(epd, SELF);
        CHECK(is_zero(memory, size) && munmap(memory, size) == 0);
        for (size_t at = 0; at < count; at++) CHECK(peer_matches(epd, at * size, size, at));
    }
}
