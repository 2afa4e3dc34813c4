/* A function that the owner has installed runs for a peer that may not send its own code. */
#include "computing.h"

enum { COUNT = 300000 };

static const char PARAMETERS[] = "float* dst, const float* src, int32_t step";
static float numbers[COUNT];

static int64_t every(void *elements, void *const *arguments, uint64_t first, uint64_t count) {
    float *dst = arguments[0];
    const float *src = arguments[1];
    int32_t step = *(int32_t *)arguments[2];
    int64_t kept = 0;
    if (step == 0) return -EDOM;
    for (uint64_t i = 0; i < count; i++)
        if ((first + i) % step == 0) dst[kept++] = src[i] + 1;
    __atomic_add_fetch((uint64_t *)elements, count, __ATOMIC_RELAXED);
    return kept;
}

static void owner(skiff_endpoint *peer) {
    static uint64_t elements;
    register_window(peer, 0, sizeof numbers, READ_WRITE);
    OK(skiff_install("every", PARAMETERS, every, &elements));
    EXPECT(skiff_install("every", PARAMETERS, every, NULL), -EEXIST);
    EXPECT(skiff_install("other", PARAMETERS, NULL, NULL), -EINVAL);
    EXPECT(skiff_install("other", "float*", every, NULL), -EINVAL);
    EXPECT(skiff_install("two words", PARAMETERS, every, NULL), -EINVAL);
    EXPECT(skiff_install(NULL, PARAMETERS, every, NULL), -EINVAL);
    announce_windows(peer);
    barrier();
    OK(skiff_uninstall("every"));
    EXPECT(elements, 2 * COUNT);
    EXPECT(skiff_uninstall("every"), -ENOENT);
    CHECK(skiff_longest_kernel() == 0);
    barrier();
}

static skiff_kernel *installed(const char *parameters) {
    skiff_kernel *kernel;
    OK(skiff_kernel_new(&SKIFF_INIT(skiff_kernel_spec, .language = SKIFF_INSTALLED, .name = "every",
                                    .parameters = parameters), &kernel));
    return kernel;
}

static uint64_t produced;

static int run_through(skiff_endpoint *peer, uint32_t kind, skiff_kernel *kernel, int32_t step) {
    int result = RUN(peer, .kind = kind, FLOATS(COUNT), .local = numbers,
                     .call = CALL(.kernel = kernel, ARGUMENTS({.value.i32 = step}),
                                  .produced = kind == SKIFF_READ ? &produced : NULL));
    skiff_kernel_free(kernel);
    return result;
}

static void client(skiff_endpoint *peer) {
    fill_with_indexes(numbers, COUNT);
    barrier();
    OK(run_through(peer, SKIFF_WRITE, installed(PARAMETERS), 1));
    CHECK(window_is_linear(peer, 0, COUNT, 1, 1));
    OK(run_through(peer, SKIFF_READ, installed(PARAMETERS), 1000));
    EXPECT(produced, COUNT / 1000);
    CHECK(is_linear(numbers, produced, 1000, 2));

    EXPECT(run_through(peer, SKIFF_WRITE, installed(PARAMETERS), 0), -EIO);
    ERROR_CONTAINS(strerror(EDOM));
    EXPECT(run_through(peer, SKIFF_WRITE, installed("float* a, const float* b, float c"), 1),
           -EINVAL);
    ERROR_CONTAINS("step");
    EXPECT(run_through(peer, SKIFF_WRITE, portable_kernel(PARAMETERS, "dst[i] = 0;"), 1), -EPERM);
    ERROR_CONTAINS("allow_kernels");
    barrier();
    barrier();
    EXPECT(run_through(peer, SKIFF_WRITE, installed(PARAMETERS), 1), -ENOENT);
    CHECK(window_is_linear(peer, 0, COUNT, 1, 1));
}
