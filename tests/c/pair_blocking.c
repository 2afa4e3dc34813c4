/* Blocking reads, writes, fused operations, notifications and messages. */
#include "pair.h"

enum { LENGTH = (3 << 20) + 5, NUMBERS = 1 << 30 };

static void owner(skiff_endpoint *peer) {
    unsigned char *bytes = register_window(peer, 0, LENGTH, READ_WRITE);
    float *numbers = register_window(peer, NUMBERS, 4 * sizeof(float), READ_WRITE);
    announce_windows(peer);

    barrier();
    CHECK(is_filled(bytes, LENGTH, 1));
    OK(skiff_window_wait(windows[1], TIMEOUT));
    CHECK(numbers[0] == 1.5f && numbers[3] == 6);
    EXPECT(skiff_window_wait(windows[1], 0), -ETIMEDOUT);
    EXPECT(skiff_window_wait(windows[0], 0.01), -ETIMEDOUT);

    char text[16];
    uint64_t length;
    EXPECT(skiff_recv(peer, text, 3, TIMEOUT, &length), -EMSGSIZE);
    EXPECT(length, 6);
    OK(skiff_recv(peer, text, sizeof text, 0, &length));
    CHECK(length == 6 && strcmp(text, "hello") == 0);
    EXPECT(skiff_recv(peer, text, sizeof text, 0, &length), -ETIMEDOUT);
}

static void try_copies(skiff_endpoint *peer) {
    char word[8] = "fastpath", back[8] = "";
    skiff_remote_info info = SKIFF_INIT(skiff_remote_info);
    OK(skiff_remote_await(peer, 0, TIMEOUT, &info));
    EXPECT(skiff_try_copy(peer, SKIFF_WRITE, LENGTH - 7, word, 8), -EAGAIN);
    if (info.path != SKIFF_PATH_MAPPED) {
        EXPECT(skiff_try_copy(peer, SKIFF_WRITE, LENGTH - 8, word, 8), -EAGAIN);
        return;
    }
    /* The progress thread may hold the endpoint's lock for a moment. */
    while (skiff_try_copy(peer, SKIFF_WRITE, LENGTH - 8, word, 8) == -EAGAIN) {}
    while (skiff_try_copy(peer, SKIFF_READ, LENGTH - 8, back, 8) == -EAGAIN) {}
    CHECK(memcmp(word, back, 8) == 0);
}

static void client(skiff_endpoint *peer) {
    static unsigned char bytes[LENGTH];
    barrier();
    for (size_t length = 0; length < LENGTH - 3; length = 3 * length + 1) {
        fill(bytes, length, length);
        OK(skiff_write(peer, 3, bytes, length));
        memset(bytes, 0xff, length + 1);
        OK(skiff_read(peer, 3, bytes, length));
        CHECK(is_filled(bytes, length, length) && bytes[length] == 0xff);
    }
    try_copies(peer);
    fill(bytes, LENGTH, 1);
    OK(skiff_write(peer, 0, bytes, LENGTH));
    barrier();

    float numbers[] = {1, 2, 3, 4};
    double total;
    OK(skiff_write(peer, NUMBERS, numbers, sizeof numbers));
    OK(RUN(peer, .kind = SKIFF_WRITE, .op = SKIFF_SUM, .type = SKIFF_FLOAT32, .offset = NUMBERS,
           .local = numbers, .length = sizeof numbers, .flags = SKIFF_SCALED | SKIFF_NOTIFY,
           .operand.f32 = 0.5f));
    OK(RUN(peer, .kind = SKIFF_REDUCE, .op = SKIFF_SUM, .type = SKIFF_FLOAT32, .offset = NUMBERS,
           .local = &total, .length = sizeof numbers));
    CHECK(total == 15);
    OK(skiff_send(peer, "hello", 6, TIMEOUT));
}
