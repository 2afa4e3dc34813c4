/* The calls of skiff_scif.h. The peer's numbers lie in two adjacent windows, and ours in three. */
#include "harness.h"

#include <skiff_scif.h>

enum { LENGTH = 6 * PAGE, COUNT = LENGTH / 8 };

#define I64(value) ((skiff_scalar){.i64 = (value)})

static void *adjacent_windows(scif_epd_t epd, int count) {
    char *memory = pages(LENGTH);
    for (size_t each = LENGTH / count, at = 0; at < LENGTH; at += each)
        window(epd, memory + at, each, at, READ_WRITE);
    return memory;
}

static skiff_scalar reduced(scif_epd_t epd, off_t offset, size_t length, int op, int type) {
    skiff_scalar result;
    CHECK(skiff_scif_reduce(epd, offset, length, op, type, &result) == 0);
    return result;
}

/* Our windows hold 0, 1, 2... and the peer's hold zeros. They end as 4 * index + 1. */
static void compute(scif_epd_t epd) {
    int64_t *ones = (int64_t *)pages(LENGTH);
    skiff_scalar old;
    for (int index = 0; index < COUNT; index++) ones[index] = 1;
    CHECK(skiff_scif_writeto(epd, 0, LENGTH, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL) == 0);
    CHECK(skiff_scif_writeto(epd, 8, LENGTH - 8, 8, 0, SKIFF_SUM, SKIFF_INT64, &I64(3)) == 0);
    CHECK(skiff_scif_vwriteto(epd, ones, LENGTH, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL) == 0);
    CHECK(reduced(epd, 0, LENGTH, SKIFF_SUM, SKIFF_INT64).i64 == COUNT * (2L * COUNT - 1));
    CHECK(reduced(epd, 8, LENGTH - 16, SKIFF_MIN, SKIFF_INT64).i64 == 5);
    CHECK(reduced(epd, 8, LENGTH - 16, SKIFF_MAX, SKIFF_INT64).i64 == 4 * (COUNT - 2) + 1);
    CHECK(skiff_scif_fetch_add(epd, 8, SKIFF_INT64, I64(-7), &old) == 0 && old.i64 == 5);
    CHECK(skiff_scif_compare_swap(epd, 8, SKIFF_INT64, I64(0), I64(9), &old) == 0 && old.i64 == -2);
    CHECK(skiff_scif_compare_swap(epd, 8, SKIFF_INT64, old, I64(5), &old) == 0 && old.i64 == -2);
}

static void compute_at_the_card(scif_epd_t epd, bool host, void (*work)(scif_epd_t)) {
    int64_t *numbers = adjacent_windows(epd, host ? 3 : 2);
    for (int index = 0; host && index < COUNT; index++) numbers[index] = index;
    barrier();
    if (host) work(epd);
    barrier();
    for (int index = 0; index < COUNT; index++)
        CHECK(numbers[index] == (host ? index : 4 * index + 1));
}

static void compute_in_a_child(scif_epd_t epd) {
    IN_CHILD {
        compute(epd);
        FAILS(skiff_scif_vwriteto(epd, "12345678", 8, 4, 0, SKIFF_SUM, SKIFF_INT64, NULL), EINVAL);
        CHECK(skiff_scif_endpoint(epd) == NULL && errno == EOPNOTSUPP);
    }
}

PAIR(operations_cross_adjacent_windows) { compute_at_the_card(epd, host, compute); }
PAIR_ONCE(a_child_runs_fused_operations) { compute_at_the_card(epd, host, compute_in_a_child); }

/* Two elements, one in each of the peer's windows. */
#define CHECK_TYPE(element, type, member, wide)                                                    \
    do {                                                                                           \
        off_t at = LENGTH / 2 - sizeof(element);                                                   \
        element *there = (element *)(memory + at), update[2] = {3, 1};                             \
        const element expected[][2] = {{8, 7}, {12, 10}, {2, 2}, {6, 5}};                          \
        skiff_scalar two = {.member = 2}, old;                                                     \
        for (int op = SKIFF_SUM; op <= SKIFF_MAX; op++) {                                          \
            there[0] = 2, there[1] = 5;                                                            \
            CHECK(skiff_scif_vwriteto(epd, update, sizeof update, at, SCIF_RMA_SYNC, op, type,     \
                                      &two) == 0);                                                 \
            CHECK(memcmp(there, expected[op - SKIFF_SUM], sizeof update) == 0);                    \
        }                                                                                          \
        const int totals[] = {11, 30, 5, 6};                                                       \
        for (int op = SKIFF_SUM; op <= SKIFF_MAX; op++)                                            \
            CHECK((int)reduced(epd, at, sizeof update, op, type).wide == totals[op - SKIFF_SUM]);  \
        CHECK(skiff_scif_fetch_add(epd, at, type, two, &old) == 0);                                \
        CHECK(old.member == 6 && there[0] == 8 && there[1] == 5);                                  \
    } while (0)

CASE_ONCE(every_op_and_type) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    scif_epd_t epd = ends[0];
    char *memory = adjacent_windows(ends[1], 2);
    CHECK_TYPE(int8_t, SKIFF_INT8, i8, i64);
    CHECK_TYPE(int16_t, SKIFF_INT16, i16, i64);
    CHECK_TYPE(int32_t, SKIFF_INT32, i32, i64);
    CHECK_TYPE(int64_t, SKIFF_INT64, i64, i64);
    CHECK_TYPE(uint8_t, SKIFF_UINT8, u8, u64);
    CHECK_TYPE(uint16_t, SKIFF_UINT16, u16, u64);
    CHECK_TYPE(uint32_t, SKIFF_UINT32, u32, u64);
    CHECK_TYPE(uint64_t, SKIFF_UINT64, u64, u64);
    CHECK_TYPE(float, SKIFF_FLOAT32, f32, f64);
    CHECK_TYPE(double, SKIFF_FLOAT64, f64, f64);

    int64_t *pair = (int64_t *)(memory + LENGTH / 2 - 8);
    pair[0] = 1, pair[1] = -1; /* their order depends on the type */
    CHECK(reduced(epd, LENGTH / 2 - 8, 16, SKIFF_MIN, SKIFF_INT64).i64 == -1);
    CHECK(reduced(epd, LENGTH / 2 - 8, 16, SKIFF_MIN, SKIFF_UINT64).u64 == 1);
}

CASE_ONCE(bad_input_changes_nothing) {
    scif_epd_t ends[2];
    skiff_scalar one = I64(1), out;
    const off_t read_only = LENGTH, write_only = MIB, nowhere = 2 * MIB;
    const int sum = SKIFF_SUM, type = SKIFF_INT64;
    connect_to_self(ends);
    scif_epd_t epd = ends[0];
    char *source = fill(adjacent_windows(epd, 3), LENGTH, 1);
    char *target = adjacent_windows(ends[1], 2);
    char *guarded = window(ends[1], pages(PAGE), PAGE, read_only, SCIF_PROT_READ);
    window(ends[1], guarded, PAGE, write_only, SCIF_PROT_WRITE);
    window(epd, pages(PAGE), PAGE, write_only, SCIF_PROT_WRITE);

    const struct {
        off_t offset;
        size_t length;
        int op, type, code;
    } faults[] = {
        {0, 0, sum, type, EINVAL},        {0, 12, sum, type, EINVAL},
        {4, 8, sum, type, EINVAL},        {0, LENGTH - 4, sum, type, EINVAL},
        {0, 8, 99, type, EINVAL},         {0, 8, -1, type, EINVAL},
        {0, 8, 1 << 16 | sum, type, EINVAL}, {0, 8, sum, 1 << 16 | type, EINVAL},
        {0, 8, sum, 99, EINVAL},          {0, 8, sum, -1, EINVAL},
        {0, 8, sum, SKIFF_BYTES, EINVAL}, {nowhere, 8, sum, type, ENXIO},
        {-8, 8, sum, type, ENXIO},        {INT64_MAX - 7, 16, sum, type, EINVAL},
    };
    for (size_t index = 0; index < sizeof faults / sizeof *faults; index++) {
        __auto_type bad = faults[index];
        FAILS(skiff_scif_writeto(epd, 0, bad.length, bad.offset, 0, bad.op, bad.type, NULL),
              bad.code);
        FAILS(skiff_scif_vwriteto(epd, source, bad.length, bad.offset, 0, bad.op, bad.type, &one),
              bad.code);
        FAILS(skiff_scif_reduce(epd, bad.offset, bad.length, bad.op, bad.type, &out), bad.code);
        if (bad.length != 8 || bad.op != sum) continue;
        FAILS(skiff_scif_fetch_add(epd, bad.offset, bad.type, one, &out), bad.code);
        FAILS(skiff_scif_compare_swap(epd, bad.offset, bad.type, I64(0), one, &out), bad.code);
    }
    FAILS(skiff_scif_writeto(epd, 0, 8, 0, 16, sum, type, NULL), EINVAL);
    FAILS(skiff_scif_writeto(epd, 4, LENGTH - 8, 0, 0, sum, type, NULL), EINVAL);
    FAILS(skiff_scif_writeto(epd, 8, LENGTH, 0, 0, sum, type, NULL), ENXIO);
    FAILS(skiff_scif_writeto(epd, write_only, 8, 0, 0, sum, type, NULL), EPERM);
    FAILS(skiff_scif_writeto(epd, 0, 16, read_only - 8, 0, sum, type, NULL), EPERM);
    FAILS(skiff_scif_vwriteto(epd, NULL, 8, 0, 0, sum, type, NULL), EFAULT);
    FAILS(skiff_scif_reduce(epd, 0, 8, SKIFF_COPY, type, &out), EINVAL);
    FAILS(skiff_scif_reduce(epd, read_only, PAGE + 8, sum, type, &out), ENXIO);
    FAILS(skiff_scif_reduce(epd, write_only, 8, sum, type, &out), EPERM);
    FAILS(skiff_scif_reduce(epd, 0, 8, sum, type, NULL), EFAULT);
    FAILS(skiff_scif_fetch_add(epd, 0, type, one, NULL), EFAULT);
    FAILS(skiff_scif_compare_swap(epd, 0, type, I64(0), one, NULL), EFAULT);
    for (int index = 0; index < 2; index++) {
        off_t offset = index ? read_only : write_only;
        FAILS(skiff_scif_fetch_add(epd, offset, type, one, &out), EPERM);
        FAILS(skiff_scif_compare_swap(epd, offset, type, I64(0), one, &out), EPERM);
    }
    fence(epd, SELF);
    CHECK(is_zero(target, LENGTH) && is_zero(guarded, PAGE));
}

CASE(additions_from_two_processes_are_atomic) {
    scif_epd_t ends[2];
    skiff_scalar one = I64(1), old;
    const int rounds = 400 / SHRINK;
    connect_to_self(ends);
    char *counter = fresh_window(ends[1], PAGE, 0);
    pid_t child = fork_child();
    for (int round = 0; round < rounds; round++) {
        CHECK(skiff_scif_fetch_add(ends[0], 0, SKIFF_INT64, one, &old) == 0);
        CHECK(skiff_scif_vwriteto(ends[0], &one, 8, 0, 0, SKIFF_SUM, SKIFF_INT64, NULL) == 0);
    }
    fence(ends[0], SELF);
    if (child == 0) exit(0);
    reap(child);
    CHECK(word_at(counter) == 4u * rounds);
}

CASE_ONCE(the_connection_takes_the_calls_of_skiff_h) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *memory = fresh_window(ends[1], PAGE, MIB);
    errno = EDOM;
    skiff_endpoint *link = skiff_scif_endpoint(ends[0]);
    CHECK(link != NULL && errno == EDOM && skiff_scif_endpoint(dup(ends[0])) == link);
    skiff_layout alternate = SKIFF_INIT(skiff_layout, .block = 1, .ndim = 1,
                                        .counts = (uint64_t[]){3}, .strides = (int64_t[]){2});
    skiff_transfer strided = SKIFF_INIT(skiff_transfer, .kind = SKIFF_WRITE, .offset = MIB,
                                        .local = "abc", .length = 3, .remote_layout = &alternate);
    CHECK(skiff_run(link, &strided, SKIFF_FOREVER) >= 0 && memcmp(memory, "a\0b\0c", 6) == 0);
}
