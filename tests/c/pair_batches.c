/* Windows that are registered together, batches over them, tags and conversions. */
#include "pair.h"

enum { PARTS = 3, SIZE = 1000 };

static unsigned char parts[PARTS][SIZE];

static void owner(skiff_endpoint *peer) {
    const char *names[PARTS] = {"set/a", "set/b", "set/c"};
    skiff_window_spec specs[PARTS];
    uint64_t tag = 0;
    for (int at = 0; at < PARTS; at++) /* side by side, which no request may take for one window */
        specs[at] = SKIFF_INIT(skiff_window_spec, .memory = parts[PARTS - 1 - at], .length = SIZE,
                               .access = READ_WRITE, .name = names[at],
                               .flags = SKIFF_FIXED_OFFSET, .offset = at * SIZE);
    specs[2].name = names[0];
    EXPECT(skiff_register_all(peer, specs, PARTS, windows), -EEXIST);
    specs[2].name = names[2];
    OK(skiff_register_all(peer, specs, PARTS, windows));
    window_count = PARTS;
    EXPECT(skiff_window_wait_tag(windows[0], TIMEOUT, &tag), 1);
    CHECK(tag == UINT64_MAX);
    for (int at = 0; at < PARTS; at++) CHECK(is_filled(parts[PARTS - 1 - at], SIZE, at));
    barrier();
    EXPECT(skiff_window_wait_tag(windows[0], TIMEOUT, &tag), 0);
    OK(skiff_window_withdraw_all(windows, PARTS));
    for (int at = 0; at < PARTS; at++) OK(skiff_window_shutdown(windows[at], TIMEOUT));
    barrier();
}

static void converts(skiff_endpoint *peer) {
    float numbers[2] = {1.0625f, -448}, back[2];
    skiff_transfer write = SKIFF_INIT(skiff_transfer, .kind = SKIFF_WRITE, .local = numbers,
                                      .length = 2, .type = SKIFF_FLOAT8_E4M3FN,
                                      .local_type = SKIFF_FLOAT32);
    EXPECT(skiff_run(peer, &write, TIMEOUT), -EPROTOTYPE);
    write.flags = SKIFF_NARROW;
    OK(skiff_run(peer, &write, TIMEOUT));
    write.op = SKIFF_SUM;
    EXPECT(skiff_run(peer, &write, TIMEOUT), -EPROTOTYPE);
    OK(RUN(peer, .kind = SKIFF_READ, .local = back, .length = 2, .type = SKIFF_FLOAT8_E4M3FN,
           .local_type = SKIFF_FLOAT32));
    CHECK(back[0] == 1 && back[1] == -448);
}

static void client(skiff_endpoint *peer) {
    uint64_t offsets[PARTS];
    skiff_batch *batch, *copy;
    EXPECT(skiff_remote_find_all(peer, "set/", TIMEOUT, offsets, PARTS), PARTS);
    OK(skiff_batch_new(peer, &batch));
    OK(skiff_batch_add(batch, TRANSFER(.kind = SKIFF_WRITE, .flags = SKIFF_NOTIFY | SKIFF_TAGGED,
                                       .tag = UINT64_MAX)));
    for (int at = 0; at < PARTS; at++) {
        OK(skiff_batch_add(batch, TRANSFER(.kind = SKIFF_WRITE, .offset = offsets[at],
                                           .local = parts[at], .length = SIZE)));
        fill(parts[at], SIZE, at);
    }
    EXPECT(skiff_batch_add(batch, TRANSFER(.kind = SKIFF_FENCE)), -EINVAL);
    EXPECT(skiff_batch_add(batch, TRANSFER(.kind = SKIFF_WRITE, .flags = SKIFF_TAGGED)), -EINVAL);
    EXPECT(skiff_batch_add(batch, TRANSFER(.kind = SKIFF_BATCH, .batch = batch)), -EINVAL);
    EXPECT(RUN(peer, .kind = SKIFF_BATCH), -EINVAL);
    OK(skiff_batch_new(peer, &copy));
    OK(skiff_batch_add(copy, TRANSFER(.kind = SKIFF_BATCH, .batch = batch)));
    OK(POST(peer, .kind = SKIFF_BATCH, .batch = copy, .flags = SKIFF_SILENT));
    skiff_batch_free(copy);
    OK(skiff_fence(peer));
    barrier();
    converts(peer);
    OK(RUN(peer, .kind = SKIFF_WRITE, .flags = SKIFF_NOTIFY));
    barrier();
    EXPECT(RUN(peer, .kind = SKIFF_BATCH, .batch = batch), -ESTALE);
    EXPECT(skiff_remote_find_all(peer, "set/", 0, NULL, 0), -ENOENT);
    skiff_batch_free(batch);
}
