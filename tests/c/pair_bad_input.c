/* Bad transfers fail with a message, touch nothing, and leave the endpoint usable. */
#include "pair.h"

enum { SIZE = 4096, BASE = 8192, NEXT = BASE + SIZE, READ_ONLY = 1 << 20, WRITE_ONLY = 1 << 21 };

static unsigned char ones[2 * SIZE];

static void owner(skiff_endpoint *peer) {
    unsigned char *memory[] = {
        register_window(peer, BASE, SIZE, READ_WRITE),
        register_window(peer, NEXT, SIZE, READ_WRITE),
        register_window(peer, READ_ONLY, SIZE, SKIFF_READABLE),
        register_window(peer, WRITE_ONLY, SIZE, SKIFF_WRITABLE),
    };
    announce_windows(peer);
    barrier();
    for (int i = 0; i < 4; i++) CHECK(is_zero(memory[i], SIZE));
    barrier();
}

static void ranges(skiff_endpoint *peer) {
    const uint64_t outside[][2] = {
        {0, 1},          {BASE - 1, 2},          {NEXT - 1, 2},      {NEXT, SIZE + 1},
        {NEXT + SIZE, 1}, {BASE + (1ull << 32), 1}, {BASE, 1ull << 32}, {UINT64_MAX, 1},
        {UINT64_MAX - 7, BASE + 16},
    };
    for (size_t i = 0; i < sizeof outside / sizeof *outside; i++) {
        EXPECT(skiff_write(peer, outside[i][0], ones, outside[i][1]), -ENXIO);
        CHECK(strstr(skiff_last_error(), "window"));
        EXPECT(skiff_read(peer, outside[i][0], ones, outside[i][1]), -ENXIO);
        EXPECT(POST(peer, .kind = SKIFF_WRITE, .op = SKIFF_SUM, .type = SKIFF_UINT8, .local = ones,
                    .offset = outside[i][0], .length = outside[i][1]), -ENXIO);
    }
    EXPECT(skiff_signal(peer, NEXT + SIZE, 1), -ENXIO);
}

/* An offset that overflows may give either error. */
static int is_refusal(int result) { return result == -ENXIO || result == -EINVAL; }

#define REFUSED(call) CHECK(is_refusal(call))

static int strided(skiff_endpoint *peer, uint64_t length, uint64_t count, int64_t stride) {
    return RUN(peer, .kind = SKIFF_WRITE, .offset = BASE + 8, .local = ones, .length = length,
               .remote_layout = LAYOUT(.ndim = 1, .block = 8, .counts = &count,
                                       .strides = &stride));
}

static int scattered(skiff_endpoint *peer, int64_t start) {
    return RUN(peer, .kind = SKIFF_WRITE, .offset = BASE + 8, .local = ones, .length = 16,
               .remote_layout = LAYOUT(.block = 8, .starts = (int64_t[]){0, start},
                                       .start_count = 2));
}

static void layouts_and_wrapping(skiff_endpoint *peer) {
    EXPECT(strided(peer, 16, 2, SIZE - 15), -ENXIO);
    EXPECT(strided(peer, 16, 2, -9), -ENXIO);
    EXPECT(scattered(peer, SIZE - 15), -ENXIO);
    EXPECT(scattered(peer, -9), -ENXIO);
    EXPECT(strided(peer, 24, 2, 8), -EINVAL);
    REFUSED(skiff_write(peer, BASE + 8, ones, UINT64_MAX - 7));
    REFUSED(skiff_write(peer, BASE, ones, UINT64_MAX));
    REFUSED(strided(peer, 40, 5, INT64_C(1) << 62));
    REFUSED(strided(peer, 24, 3, INT64_MIN));
    REFUSED(strided(peer, 8, (UINT64_C(1) << 61) + 1, 8));
    REFUSED(scattered(peer, INT64_MAX));
    REFUSED(scattered(peer, INT64_MIN));
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, .offset = BASE, .local = ones, .length = 8,
               .remote_layout = LAYOUT(.ndim = SKIFF_MAX_DIMS + 1, .block = 8)), -EINVAL);
}

static void malformed(skiff_endpoint *peer) {
#define EIGHT_BYTES .offset = BASE, .local = ones, .length = 8
    EXPECT(RUN(peer, EIGHT_BYTES), -EINVAL);
    EXPECT(RUN(peer, EIGHT_BYTES, .kind = 99), -EINVAL);
    EXPECT(RUN(peer, EIGHT_BYTES, .kind = SKIFF_WRITE, .flags = 1u << 31), -EINVAL);
    EXPECT(RUN(peer, EIGHT_BYTES, .kind = SKIFF_WRITE, .op = 99, .type = SKIFF_INT8), -EINVAL);
    EXPECT(RUN(peer, EIGHT_BYTES, .kind = SKIFF_WRITE, .op = SKIFF_SUM, .type = 99), -EINVAL);
    EXPECT(RUN(peer, EIGHT_BYTES, .kind = SKIFF_WRITE, .op = SKIFF_SUM), -EINVAL);
    EXPECT(RUN(peer, EIGHT_BYTES, .kind = SKIFF_REDUCE, .type = SKIFF_INT8), -EINVAL);
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, .op = SKIFF_SUM, .type = SKIFF_INT32, .offset = BASE,
               .local = ones, .length = 6), -EINVAL);
    EXPECT(skiff_write(peer, BASE, NULL, 8), -EINVAL);
}

static void client(skiff_endpoint *peer) {
    memset(ones, 1, sizeof ones);
    barrier();
    ranges(peer);
    layouts_and_wrapping(peer);
    malformed(peer);
    EXPECT(skiff_write(peer, READ_ONLY, ones, 8), -EPERM);
    EXPECT(skiff_signal(peer, READ_ONLY, 1), -EPERM);
    EXPECT(skiff_read(peer, WRITE_ONLY, ones, 8), -EPERM);
    OK(skiff_fence(peer));
    CHECK(!memchr(ones, 0, sizeof ones));
    barrier();
    barrier();
    OK(skiff_write(peer, BASE, ones, SIZE));
}
