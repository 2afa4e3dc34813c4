/* Bad kernels, allocations and chains fail with a message, and leave the windows as they were. */
#include "computing.h"

enum { COUNT = 1024, READ_ONLY = 1 << 20, NOWHERE = 1 << 30 };

static float numbers[COUNT];

static void owner(skiff_endpoint *peer) {
    register_window(peer, READ_ONLY, sizeof numbers, SKIFF_READABLE);
    announce_windows(peer);
}

#define DEFINE(...) skiff_kernel_new(&SKIFF_INIT(skiff_kernel_spec, __VA_ARGS__), &kernel)
#define CODE(text) .code = text, .code_length = sizeof text - 1

static void definitions(void) {
    const char *lists[] = {"float*",   "unsigned int", "float* i",   "int keep",  "int a, int a",
                           "thing x",  "float* a,",    "int a)",     "int a[3]",  "long double x",
                           "int a; b", "float* a b",   "__local int* t"};
    skiff_kernel *kernel;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        EXPECT(DEFINE(.parameters = lists[i], CODE(";")), -EINVAL);
        ERROR_CONTAINS("parameter");
    }
    EXPECT(skiff_kernel_new(NULL, &kernel), -EINVAL);
    EXPECT(DEFINE(CODE(";")), -EINVAL);
    EXPECT(DEFINE(.parameters = "int a", .code = ";"), -EINVAL);
    EXPECT(DEFINE(.parameters = "int a", .code_length = 1), -EINVAL);
    EXPECT(DEFINE(.parameters = "int a", .code = ";", .code_length = SIZE_MAX), -EINVAL);
    EXPECT(DEFINE(.parameters = "int a", CODE(";\0;")), -EINVAL);
    EXPECT(DEFINE(.parameters = "int a", CODE(";"), .language = 99, .name = "k"), -EINVAL);
    EXPECT(DEFINE(.language = SKIFF_CUDA_C, CODE("__global__ void k() {}")), -EINVAL);
    EXPECT(DEFINE(.language = SKIFF_CUDA_C, .name = "k", CODE("/* void k() */")), -EINVAL);
    EXPECT(DEFINE(.language = SKIFF_OPENCL_BINARY, .name = "k", CODE("bytes")), -EINVAL);
    EXPECT(DEFINE(.parameters = "int a", CODE(";"), .preamble = "#include <math.h>"), -EINVAL);
    ERROR_CONTAINS("#include");
}

#define LAUNCH(...) RUN(peer, .kind = SKIFF_LAUNCH, .call = CALL(.count = {COUNT}, __VA_ARGS__))

static void calls(skiff_endpoint *peer, uint64_t x) {
    skiff_kernel *ones = portable_kernel("float* x", "x[i] = 1;");
    skiff_kernel *integers = portable_kernel("int* dst, const int* src", "dst[i] = 1;");
    skiff_kernel *next = portable_kernel("float* dst, const float* src", "dst[i] = src[i + 1];");
    skiff_kernel *broken = portable_kernel("float* x", "x[i] = 1;\r\n\r\nx[i] = missing;");
    EXPECT(RUN(peer, .kind = SKIFF_LAUNCH), -EINVAL);
    EXPECT(LAUNCH(ARGUMENTS({.offset = x})), -EINVAL);
    EXPECT(LAUNCH(.kernel = ones), -EINVAL);
    EXPECT(LAUNCH(.kernel = ones, .argument_count = 1), -EINVAL);
    EXPECT(LAUNCH(.kernel = ones, ARGUMENTS({.offset = x}, {.offset = x})), -EINVAL);
    EXPECT(LAUNCH(.kernel = ones, ARGUMENTS({.offset = NOWHERE})), -ENXIO);
    EXPECT(LAUNCH(.kernel = ones, ARGUMENTS({.offset = READ_ONLY})), -EPERM);
    EXPECT(LAUNCH(.kernel = integers, ARGUMENTS({.offset = x}, {.offset = x})), -EPROTOTYPE);
    EXPECT(LAUNCH(.kernel = ones, ARGUMENTS({.offset = x + 4})), -EINVAL);
    ERROR_CONTAINS("x[i] for 1024");
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, FLOATS(COUNT), .offset = x, .local = numbers,
               .call = CALL(.kernel = next)), -EINVAL);
    ERROR_CONTAINS("only as src[i]");
    EXPECT(LAUNCH(.kernel = broken, ARGUMENTS({.offset = x})), -ENOEXEC);
    ERROR_CONTAINS("body:3");
    ERROR_CONTAINS("missing");
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, FLOATS(COUNT), .offset = x, .local = numbers,
               .call = CALL(.kernel = ones)), -EINVAL);
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, FLOATS(COUNT), .offset = x, .local = numbers,
               .local_type = SKIFF_INT8), -EPROTOTYPE);
    skiff_kernel_free(ones);
    skiff_kernel_free(integers);
    skiff_kernel_free(next);
    skiff_kernel_free(broken);
}

#define ALLOCATE(...)                                                  \
    RUN(peer, .kind = SKIFF_ALLOCATE, .local = &offset,                \
        .allocation = &SKIFF_INIT(skiff_allocation, .dtype = "uint8", .itemsize = 1, __VA_ARGS__))

static void allocations(skiff_endpoint *peer) {
    uint64_t offset, small[] = {8}, large[] = {1 << 30}, wrapping[] = {1ull << 40, 1ull << 40};
    EXPECT(RUN(peer, .kind = SKIFF_ALLOCATE, .local = &offset), -EINVAL);
    EXPECT(ALLOCATE(.ndim = 1), -EINVAL);
    EXPECT(ALLOCATE(.ndim = SKIFF_MAX_DIMS + 1, .shape = small), -EINVAL);
    EXPECT(ALLOCATE(.ndim = 2, .shape = wrapping), -ENOMEM);
    EXPECT(ALLOCATE(.ndim = 1, .shape = small, .name = "x"), -EEXIST);
    EXPECT(ALLOCATE(.ndim = 1, .shape = large), -EDQUOT);
    ERROR_CONTAINS("quota");
    EXPECT(RUN(peer, .kind = SKIFF_DEALLOCATE, .offset = READ_ONLY), -EPERM);
    EXPECT(RUN(peer, .kind = SKIFF_DEALLOCATE, .offset = NOWHERE), -ENXIO);
}

static void chains(skiff_endpoint *peer, uint64_t x) {
    skiff_transfer write = *TRANSFER(.kind = SKIFF_WRITE, FLOATS(COUNT), .offset = x,
                                     .local = numbers);
    skiff_chain *chain;
    EXPECT(RUN(peer, .kind = SKIFF_CHAIN), -EINVAL);
    OK(skiff_chain_new(peer, &chain));
    EXPECT(skiff_chain_add(chain, NULL), -EINVAL);
    EXPECT(skiff_chain_add(chain, TRANSFER(.kind = SKIFF_SEND, .local = numbers)), -EINVAL);
    EXPECT(skiff_chain_add(chain, TRANSFER(.kind = SKIFF_CHAIN, .chain = chain)), -EINVAL);
    EXPECT(skiff_chain_add(chain, TRANSFER(.kind = SKIFF_WRITE, FLOATS(COUNT + 1), .offset = x,
                                           .local = numbers)), -ENXIO);
    EXPECT(skiff_chain_add_wait(chain, 0, NOWHERE), -ENXIO);
    EXPECT(skiff_chain_wait(chain, 1, 0), -EINVAL);
    for (int step = 0; step < SKIFF_MAX_STEPS; step++) OK(skiff_chain_add(chain, &write));
    EXPECT(skiff_chain_add(chain, &write), -EINVAL);
    EXPECT(RUN(peer, .kind = SKIFF_LEAVE, .chain = chain), -EINVAL);
    skiff_chain_free(chain);
}

static void client(skiff_endpoint *peer) {
    uint64_t x = allocate_floats(peer, COUNT, "x");
    fill_with_indexes(numbers, COUNT);
    barrier();
    definitions();
    calls(peer, x);
    allocations(peer);
    chains(peer, x);
    CHECK(window_is_linear(peer, x, COUNT, 0, 0));
    CHECK(window_is_linear(peer, READ_ONLY, COUNT, 0, 0));
    OK(RUN(peer, .kind = SKIFF_DEALLOCATE, .offset = x));
}
