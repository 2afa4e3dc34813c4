/* Kernels on windows that the client allocates: on a write, on a read, alone, and in a chain. */
#include "computing.h"

enum { COUNT = 300000, FEW = 1000 };

static float numbers[COUNT], results[COUNT];

static void owner(skiff_endpoint *peer) { (void)peer; }

static void parameters(skiff_kernel *axpy) {
    skiff_parameter_info info = {.size = sizeof info};
    OK(skiff_kernel_parameter(axpy, 1, &info));
    OK(strcmp(info.name, "src"));
    EXPECT(info.type, SKIFF_FLOAT32);
    EXPECT(info.flags, SKIFF_POINTER | SKIFF_CONST);
    OK(skiff_kernel_parameter(axpy, 2, &info));
    EXPECT(info.flags, 0);
    EXPECT(skiff_kernel_parameter(axpy, 3, &info), -ENOENT);
    CHECK(!skiff_kernel_filters(axpy));
}

static void filter(skiff_endpoint *peer, uint64_t x) {
    skiff_kernel *every = portable_kernel("float* dst, const float* src, int step",
                                          "dst[i] = fabs(-src[i]); keep = i % step == 0;");
    uint64_t produced = 0;
    CHECK(skiff_kernel_filters(every));
    OK(RUN(peer, .kind = SKIFF_READ, FLOATS(COUNT), .offset = x, .local = results,
           .call = CALL(.kernel = every, ARGUMENTS({.value.i32 = 3}), .produced = &produced)));
    EXPECT(produced, COUNT / 3);
    CHECK(is_linear(results, produced, 6, 0));
    skiff_kernel_free(every);
}

static void chain(skiff_endpoint *peer, skiff_kernel *axpy) {
    uint64_t x = allocate_floats(peer, FEW, NULL), y = allocate_floats(peer, FEW, NULL);
    skiff_counters counters = {.size = sizeof counters};
    skiff_chain *steps;
    skiff_completion ended;
    OK(skiff_chain_new(peer, &steps));
    OK(skiff_chain_add(steps, TRANSFER(.kind = SKIFF_WRITE, FLOATS(FEW), .offset = x,
                                       .local = numbers)));
    OK(skiff_chain_add(steps, TRANSFER(.kind = SKIFF_LAUNCH,
                                       .call = CALL(.kernel = axpy, .count = {FEW},
                                                    ARGUMENTS({.offset = y}, {.offset = x},
                                                              {.value.f32 = 2})))));
    OK(skiff_chain_add(steps, TRANSFER(.kind = SKIFF_READ, FLOATS(FEW), .offset = y,
                                       .local = results)));
    OK(RUN(peer, .kind = SKIFF_CHAIN, .chain = steps));
    CHECK(is_linear(results, FEW, 2, 0));

    for (int i = 0; i < FEW; i++) numbers[i] = 5;
    OK(POST(peer, .kind = SKIFF_CHAIN, .chain = steps, .cookie = results));
    skiff_chain_free(steps);
    EXPECT(skiff_poll(peer, &ended, 1, TIMEOUT), 1);
    CHECK(ended.cookie == results && ended.result >= 0);
    CHECK(is_linear(results, FEW, 2, 10));
    OK(skiff_stats(peer, &counters));
    EXPECT(counters.chains, 2);
}

static void whole_kernel(skiff_endpoint *peer, uint64_t x) {
    static const char source[] = "__kernel void rows(__global float *x, uint width) {\n"
                                 "    size_t at = get_global_id(1) * width + get_global_id(0);\n"
                                 "    x[at] = at + 7;\n"
                                 "}\n";
    skiff_kernel *rows;
    OK(skiff_kernel_new(&SKIFF_INIT(skiff_kernel_spec, .language = SKIFF_OPENCL_C, .name = "rows",
                                    .code = source, .code_length = sizeof source), &rows));
    int result = RUN(peer, .kind = SKIFF_LAUNCH,
                     .call = CALL(.kernel = rows, .count = {40, 25}, .group = {8, 5},
                                  ARGUMENTS({.offset = x}, {.value.u32 = 40})));
    if (strncmp(device(), "opencl", 6) == 0) {
        OK(result);
        CHECK(window_is_linear(peer, x, FEW, 1, 7));
    } else {
        EXPECT(result, -EINVAL);
        ERROR_CONTAINS("OpenCL");
    }
    skiff_kernel_free(rows);
}

static void without_count(skiff_endpoint *peer) {
    skiff_kernel *step = portable_kernel("float* x", "x[i] += 1;");
    uint64_t x = allocate_floats(peer, FEW, NULL);
    OK(RUN(peer, .kind = SKIFF_LAUNCH, .call = CALL(.kernel = step, ARGUMENTS({.offset = x}))));
    OK(RUN(peer, .kind = SKIFF_LAUNCH,
           .call = CALL(.kernel = step, .count = {0, 1}, ARGUMENTS({.offset = x}))));
    OK(RUN(peer, .kind = SKIFF_LAUNCH, .call = CALL(.kernel = step, ARGUMENTS({.offset = x + 8}))));
    CHECK(window_is_linear(peer, x, 2, 0, 1));
    CHECK(window_is_linear(peer, x + 8, FEW - 2, 0, 2));
    skiff_kernel_free(step);
}

static void client(skiff_endpoint *peer) {
    skiff_kernel *axpy = portable_kernel("float* dst, const float* src, float a",
                                         "dst[i] += a * src[i];");
    skiff_remote_info info = {.size = sizeof info};
    uint64_t x = allocate_floats(peer, COUNT, "x"), y = allocate_floats(peer, COUNT, NULL);
    OK(skiff_remote_find(peer, "x", 0, &info));
    EXPECT(info.offset, x);
    OK(strcmp(info.device, device()));
    parameters(axpy);

    fill_with_indexes(numbers, COUNT);
    OK(RUN(peer, .kind = SKIFF_WRITE, FLOATS(COUNT), .offset = x, .local = numbers,
           .call = CALL(.kernel = axpy, ARGUMENTS({.value.f32 = 2}))));
    CHECK(window_is_linear(peer, x, COUNT, 2, 0));
    filter(peer, x);
    OK(RUN(peer, .kind = SKIFF_LAUNCH,
           .call = CALL(.kernel = axpy, .count = {COUNT - 1},
                        ARGUMENTS({.offset = y}, {.offset = x + 4}, {.value.f32 = 3}))));
    CHECK(window_is_linear(peer, y, COUNT - 1, 6, 6));
    CHECK(window_is_linear(peer, y + 4 * (COUNT - 1), 1, 0, 0));
    chain(peer, axpy);
    whole_kernel(peer, x);
    without_count(peer);

    OK(RUN(peer, .kind = SKIFF_DEALLOCATE, .offset = x));
    EXPECT(skiff_remote_find(peer, "x", 0, &info), -ENOENT);
    skiff_kernel_free(axpy);
}
