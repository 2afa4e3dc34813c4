/* Signals and both kinds of fence come after the transfers that they cover. */
#include "pair.h"

enum { LENGTH = 5 << 20, FLAG = 1 << 30 };

static uint64_t load(const uint64_t *flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }

static void owner(skiff_endpoint *peer) {
    unsigned char *bytes = register_window(peer, 0, LENGTH, READ_WRITE);
    uint64_t *flag = register_window(peer, FLAG, 8, READ_WRITE), local_flag = 0;
    announce_windows(peer);

    while (load(flag) == 0) continue;
    EXPECT(bytes[LENGTH - 1], 1);
    CHECK(load(flag) == UINT64_MAX);
    barrier();

    barrier();
    EXPECT(bytes[LENGTH - 1], 2);
    barrier();

    barrier();
    OK(RUN(peer, .kind = SKIFF_FENCE_PEER, .local = &local_flag, .expected.u64 = 8, .length = 8,
           .offset = FLAG, .operand.u64 = 9));
    EXPECT(bytes[LENGTH - 1], 5);
    EXPECT(local_flag, 8);
}

static void post_increment(skiff_endpoint *peer) {
    static unsigned char ones[LENGTH];
    if (!ones[0]) memset(ones, 1, LENGTH);
    OK(POST(peer, .kind = SKIFF_WRITE, .flags = SKIFF_SILENT, .op = SKIFF_SUM, .type = SKIFF_UINT8,
            .local = ones, .length = LENGTH));
}

static void client(skiff_endpoint *peer) {
    uint64_t *flag = register_window(peer, FLAG, 8, READ_WRITE), local_flag = 0;
    barrier();

    post_increment(peer);
    OK(skiff_signal(peer, FLAG, UINT64_MAX));
    barrier();

    freeze_owner();
    post_increment(peer);
    OK(POST(peer, .kind = SKIFF_FENCE, .flags = SKIFF_SILENT, .local = &local_flag,
            .expected.u64 = 7));
    EXPECT(skiff_run(peer, TRANSFER(.kind = SKIFF_FENCE), 0.02), -ETIMEDOUT);
    EXPECT(load(&local_flag), 0);
    thaw_owner();
    EVENTUALLY(load(&local_flag) == 7);
    barrier();
    barrier();

    for (int iteration = 0; iteration < 3; iteration++) post_increment(peer);
    barrier();
    EVENTUALLY(load(flag) == 9);
}
