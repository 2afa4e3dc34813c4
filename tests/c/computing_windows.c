/* Device memory as a window and as a local buffer, with layouts that Python cannot express. */
#include "computing.h"

enum { COUNT = 300000, BYTES = COUNT * sizeof(float), ROUNDS = 60 };

static float numbers[COUNT];

static void owner(skiff_endpoint *peer) {
    skiff_place place = {.size = sizeof place};
    skiff_window *window;
    char name[SKIFF_MAX_DEVICE];
    void *memory;
    EXPECT(skiff_device_alloc("abacus:0", BYTES, &place, &memory), -ENOENT);
    ERROR_CONTAINS(device());
    OK(skiff_device_alloc(device(), BYTES, &place, &memory));
    OK(skiff_device_of(&place, memory, name));
    OK(strcmp(name, device()));
    skiff_window_spec spec = SKIFF_INIT(skiff_window_spec, .memory = memory, .place = &place,
                                        .length = UINT64_C(1) << 40, .access = READ_WRITE,
                                        .name = "cells");
    EXPECT(skiff_register(peer, &spec, &window), -EINVAL);
    spec.length = BYTES;
    OK(skiff_register(peer, &spec, &window));

    OK(skiff_window_wait(window, TIMEOUT));
    OK(skiff_device_copy(NULL, numbers, &place, memory, BYTES));
    CHECK(is_linear(numbers, COUNT, 1.5f, 0));
    barrier();
    barrier();
    OK(skiff_window_close(window));
    OK(skiff_device_free(&place, memory));
}

static void from_device_memory(skiff_endpoint *peer, uint64_t cells) {
    skiff_place place = {.size = sizeof place};
    void *memory;
    fill_with_indexes(numbers, COUNT);
    OK(skiff_device_alloc(device(), BYTES, &place, &memory));
    OK(skiff_device_copy(&place, memory, NULL, numbers, BYTES));
    OK(skiff_write(peer, cells, numbers, BYTES));
    OK(RUN(peer, .kind = SKIFF_WRITE, FLOATS(COUNT), .offset = cells, .op = SKIFF_SUM,
           .flags = SKIFF_SCALED | SKIFF_NOTIFY, .operand.f32 = 0.5f, .local = memory,
           .place = &place));
    OK(RUN(peer, .kind = SKIFF_READ, .length = BYTES, .offset = cells, .local = memory,
           .place = &place));
    OK(skiff_device_copy(NULL, numbers, &place, memory, BYTES));
    CHECK(is_linear(numbers, COUNT, 1.5f, 0));
    OK(skiff_device_free(&place, memory));
}

static void small_operations(skiff_endpoint *peer, uint64_t cells) {
    uint16_t halves[] = {0x3c00, 0xc100}; /* 1 and -2.5 */
    float old, widened[2];
    double total;
    OK(RUN(peer, .kind = SKIFF_REDUCE, FLOATS(COUNT), .offset = cells, .op = SKIFF_SUM,
           .local = &total));
    CHECK(total == 1.5 * COUNT * (COUNT - 1) / 2);
    OK(RUN(peer, .kind = SKIFF_FETCH_ADD, FLOATS(1), .offset = cells + 4, .operand.f32 = 10,
           .local = &old));
    CHECK(old == 1.5f);
    OK(RUN(peer, .kind = SKIFF_WRITE, FLOATS(2), .offset = cells, .op = SKIFF_SUM, .local = halves,
           .local_type = SKIFF_FLOAT16));
    OK(skiff_read(peer, cells, widened, sizeof widened));
    CHECK(widened[0] == 1 && widened[1] == 9);
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, FLOATS(2), .offset = cells + 2, .op = SKIFF_SUM,
               .local = widened), -EINVAL);
}

static int64_t random_below(int64_t limit) { return random() % limit; }

/* Overlapping, reversed and misaligned blocks are written as if one after another. */
static void any_layout(skiff_endpoint *peer, uint64_t cells, int sums) {
    static unsigned char expected[BYTES], found[BYTES], data[BYTES];
    int64_t alignment = sums ? 4 << 2 * random_below(2) : 1 << random_below(5);
    int64_t starts[8], strides[2];
    uint64_t block = alignment * (1 + random_below(40)), length = 0;
    uint64_t counts[2] = {1 + random_below(5), 1 + random_below(9)};
    for (int i = 0; i < 8; i++) starts[i] = alignment * (random_below(20000) - 10000);
    for (int i = 0; i < 2; i++) strides[i] = alignment * (random_below(800) - 400);
    fill(data, 8 * 5 * 9 * block, random());
    OK(skiff_read(peer, cells, expected, BYTES));
    for (uint64_t at = 0; at < 8 * counts[0] * counts[1]; at++, length += block) {
        unsigned char *target = expected + BYTES / 2 + starts[at / counts[1] / counts[0]] +
                                (int64_t)(at / counts[1] % counts[0]) * strides[0] +
                                (int64_t)(at % counts[1]) * strides[1];
        for (uint64_t i = 0; i < block; i += sums ? 4 : 1) {
            uint32_t old = 0, fresh = 0;
            if (sums) memcpy(&old, target + i, 4);
            memcpy(&fresh, data + length + i, sums ? 4 : 1);
            fresh += old;
            memcpy(target + i, &fresh, sums ? 4 : 1);
        }
    }
    OK(RUN(peer, .kind = SKIFF_WRITE, .op = sums ? SKIFF_SUM : SKIFF_COPY,
           .type = sums ? SKIFF_UINT32 : SKIFF_BYTES, .offset = cells + BYTES / 2, .local = data,
           .length = length,
           .remote_layout = LAYOUT(.block = block, .ndim = 2, .counts = counts, .strides = strides,
                                   .starts = starts, .start_count = 8)));
    OK(skiff_read(peer, cells, found, BYTES));
    OK(memcmp(found, expected, BYTES));
}

static void client(skiff_endpoint *peer) {
    skiff_remote_info cells = {.size = sizeof cells};
    OK(skiff_remote_find(peer, "cells", TIMEOUT, &cells));
    OK(strcmp(cells.device, device()));
    from_device_memory(peer, cells.offset);
    barrier();
    small_operations(peer, cells.offset);
    for (int round = 0; round < ROUNDS; round++) any_layout(peer, cells.offset, round % 2);
    barrier();
}
