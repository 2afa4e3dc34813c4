/* For pairs whose windows are on the device that TEST_DEVICE names. */
#ifndef COMPUTING_H
#define COMPUTING_H

#define KEEP_LISTENING /* windows are allocated by a listener */
#include "pair.h"

#define CALL(...) &SKIFF_INIT(skiff_call, __VA_ARGS__)
#define ARGUMENTS(...)                                  \
    .arguments = (skiff_argument[]){__VA_ARGS__},       \
    .argument_count = sizeof((skiff_argument[]){__VA_ARGS__}) / sizeof(skiff_argument)
#define FLOATS(count) .type = SKIFF_FLOAT32, .length = (count) * sizeof(float)
#define ERROR_CONTAINS(text) CHECK(strstr(skiff_last_error(), text))

static inline const char *device(void) { return getenv("TEST_DEVICE"); }

static inline int on_host(void) { return strcmp(device(), "cpu") == 0; }

static inline skiff_kernel *portable_kernel(const char *parameters, const char *body) {
    skiff_kernel *kernel;
    OK(skiff_kernel_new(&SKIFF_INIT(skiff_kernel_spec, .parameters = parameters, .code = body,
                                    .code_length = strlen(body)), &kernel));
    return kernel;
}

/* Returns the offset of a new window at the peer. */
static inline uint64_t allocate_floats(skiff_endpoint *peer, uint64_t count, const char *name) {
    uint64_t offset;
    OK(RUN(peer, .kind = SKIFF_ALLOCATE, .local = &offset,
           .allocation = &SKIFF_INIT(skiff_allocation, .dtype = "float32", .itemsize = 4, .ndim = 1,
                                     .shape = &count, .device = device(), .name = name)));
    return offset;
}

static inline void fill_with_indexes(float *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) numbers[i] = i;
}

/* Whether numbers[i] is slope * i + start throughout. */
static inline int is_linear(const float *numbers, size_t count, float slope, float start) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] != slope * i + start) return 0;
    return 1;
}

static inline int window_is_linear(skiff_endpoint *peer, uint64_t offset, size_t count, float slope,
                                   float start) {
    float *numbers = malloc(count * sizeof(float));
    OK(skiff_read(peer, offset, numbers, count * sizeof(float)));
    int holds = is_linear(numbers, count, slope, start);
    free(numbers);
    return holds;
}

#endif
