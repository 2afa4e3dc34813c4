/* Draws choices from a fuzzer's input, and builds bytes from them. */
#pragma once
#define _GNU_SOURCE
#include <sched.h>
#include <skiff.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PICK(...)                                               \
    ({                                                          \
        const __auto_type choices_ = (uint64_t[]){__VA_ARGS__}; \
        choices_[byte() % COUNT(((uint64_t[]){__VA_ARGS__}))];  \
    })
#define PUT(bytes, type, ...) put(bytes, &(type){__VA_ARGS__}, sizeof(type))
#define MUST(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s: %s\n", #condition, skiff_last_error()), abort()))

struct bytes {
    size_t size;
    _Alignas(8) char data[1 << 18];
};

static const uint8_t *input, *input_end;

static inline bool has_input(void) { return input < input_end; }
static inline uint8_t byte(void) { return has_input() ? *input++ : 0; }
static inline bool rarely(void) { return byte() > 240; }

/* Mostly small, and else beside a power of two. */
static inline uint64_t number(void) {
    uint64_t first = byte(), any = 0;
    if (first < 128) return first;
    if (first < 192) return (first - 128) * 8;
    if (first < 208) return -(first - 191);
    if (first < 250) return (UINT64_C(1) << byte() % 64) + first % 7 - 3;
    for (int at = 0; at < 8; at++) any = any << 8 | byte();
    return any;
}

/* What a correct peer would send, but not always. */
static inline uint64_t about(uint64_t right) {
    return !rarely() ? right : byte() & 1 ? number() : right + number();
}

static inline void put(struct bytes *bytes, const void *data, size_t size) {
    if (size > sizeof bytes->data - bytes->size) size = sizeof bytes->data - bytes->size;
    data ? memcpy(bytes->data + bytes->size, data, size)
         : memset(bytes->data + bytes->size, 0, size);
    bytes->size += size;
}

static inline void put_input(struct bytes *bytes, size_t size) {
    size_t drawn = size < (size_t)(input_end - input) ? size : (size_t)(input_end - input);
    put(bytes, input, drawn);
    input += drawn;
    put(bytes, NULL, size - drawn);
}

/* Of the fuzzer's bytes, then filler, so that a long payload does not use the input up. */
static inline void put_payload(struct bytes *bytes, size_t size) {
    put_input(bytes, size < 8 ? size : 8);
    put(bytes, NULL, size < 8 ? 0 : size - 8);
}

/* One of the given texts, or the fuzzer's own. It has its NUL. */
static inline void put_text(struct bytes *bytes, const char *const *texts, size_t count) {
    size_t choice = byte() % (count + 1);
    choice < count ? put(bytes, texts[choice], strlen(texts[choice])) : put_input(bytes, byte());
    put(bytes, NULL, 1);
}
#define PUT_TEXT(bytes, ...) \
    put_text(bytes, (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))

/* Of the listeners and windows that last from input to input. */
static skiff_resources baseline = {sizeof baseline};

static inline void expect_nothing_held(void) {
    skiff_resources held = {sizeof held};
    for (time_t began = time(NULL);; sched_yield()) {
        skiff_live_resources(&held);
        if (memcmp(&held, &baseline, sizeof held) == 0) return;
        MUST(time(NULL) - began < 20);
    }
}

static void set_up(void);
static void try_input(void);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool ready;
    if (!ready) set_up(), skiff_live_resources(&baseline), ready = true;
    input = data, input_end = data + size;
    try_input();
    return 0;
}
