/* Test cases written against OpenCL's own headers, for a context on the devices of two daemons.
 * A program runs the case that its argument names, or else all of them. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SHRINK atoi(getenv("TEST_SHRINK") ?: "1")
#define FEW 1024      /* ints that travel with a command */
#define MANY 131072   /* and that travel by RMA */
#define NO_EVENTS 0, NULL, NULL
#define SIZES(...) ((size_t[3]){__VA_ARGS__})

#define CHECK(condition) ((condition) ? (void)0 : fail_case(__FILE__, __LINE__, #condition, 0))
#define GIVES(call, code) \
    ({ cl_int got_ = (call); got_ == (code) ? (void)0 : fail_case(__FILE__, __LINE__, #call, got_); })
#define OK(call) GIVES(call, CL_SUCCESS)
/* For a call whose last parameter takes the error. */
#define MAKE(function, ...) \
    ({ cl_int error_; __auto_type made_ = function(__VA_ARGS__, &error_); OK(error_); made_; })
#define REFUSES(code, function, ...) \
    ({ cl_int error_; CHECK(function(__VA_ARGS__, &error_) == NULL); GIVES(error_, code); })
#define INFO(type, function, ...) \
    ({ type value_; OK(function(__VA_ARGS__, sizeof value_, &value_, NULL)); value_; })
#define TEXT(function, ...) \
    ({ static char text_[16384]; OK(function(__VA_ARGS__, sizeof text_, text_, NULL)); text_; })
#define SET(kernel, index, value) \
    ({ __auto_type value_ = (value); OK(clSetKernelArg(kernel, index, sizeof value_, &value_)); })
#define EVENTUALLY(condition) \
    for (int waited = 0; !(condition); waited++, usleep(1000)) CHECK(waited < 20000)
#define EACH(index, count) for (size_t index = 0; index < (size_t)(count); index++)

static struct { const char *name; void (*run)(void); } cases[64], *running = cases;
static int case_count;

static cl_platform_id platform;
static cl_device_id devices[2];
static cl_context context;
static cl_command_queue queues[2];
static char *_Atomic last_error; /* the last text that the context's callback got */

static inline void fail_case(const char *file, int line, const char *what, int code) {
    fprintf(stderr, "%s:%d: %s: %s (%d)\n", file, line, running->name, what, code);
    _exit(1);
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static inline cl_int status_of(cl_event event) {
    return INFO(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

static inline cl_program source(const char *text) {
    return MAKE(clCreateProgramWithSource, context, 1, &text, NULL);
}

static inline cl_kernel kernel_from(const char *text, const char *options, const char *name) {
    cl_program program = source(text);
    if (clBuildProgram(program, 0, NULL, options, NULL, NULL))
        fail_case(__FILE__, __LINE__,
                TEXT(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_LOG), 0);
    cl_kernel kernel = MAKE(clCreateKernel, program, name);
    OK(clReleaseProgram(program));
    return kernel;
}

/* Compiling is slow, so most cases share these. */
static inline cl_kernel common(const char *name) {
    static cl_program program;
    if (!program) {
        program = source(
            "kernel void scale(global int *x, int by, int plus) {"
            "    x[get_global_id(0)] = x[get_global_id(0)] * (uint)by + plus; }"
            "kernel void add(global int *x, global const int *y) {"
            "    x[get_global_id(0)] += (uint)y[get_global_id(0)]; }"
            "kernel void spin(global volatile int *x, long turns) {"
            "    for (long i = 0; i < turns; i++) x[0] = x[0] * 3u + 1; }");
        OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    }
    return MAKE(clCreateKernel, program, name);
}

/* With one group size, PoCL compiles a kernel only once. */
static inline cl_int launch(cl_command_queue queue, cl_kernel kernel, size_t items, cl_uint count,
                            const cl_event *waits, cl_event *event) {
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, SIZES(items % 32 ? 1 : 32), count,
                                  waits, event);
}

static inline size_t count_of(cl_mem buffer) {
    return INFO(size_t, clGetMemObjectInfo, buffer, CL_MEM_SIZE) / sizeof(int);
}

/* x = x * by + plus, after `wait` unless that is NULL. */
static inline cl_event scale(cl_command_queue queue, cl_mem x, int by, int plus, cl_event wait) {
    cl_kernel kernel = common("scale");
    cl_event event;
    SET(kernel, 0, x), SET(kernel, 1, by), SET(kernel, 2, plus);
    OK(launch(queue, kernel, count_of(x), wait != NULL, wait ? &wait : NULL, &event));
    OK(clReleaseKernel(kernel));
    return event;
}

static inline void await(cl_event event) {
    OK(clWaitForEvents(1, &event));
    OK(clReleaseEvent(event));
}

/* 0, 1, 2, ... */
static inline int *ramp(size_t count) {
    int *values = malloc(count * sizeof(int));
    EACH(i, count) values[i] = i;
    return values;
}

static inline cl_mem ramp_buffer(cl_mem_flags flags, size_t count) {
    int *values = ramp(count);
    cl_mem buffer = MAKE(clCreateBuffer, context, flags | CL_MEM_COPY_HOST_PTR, 4 * count, values);
    memset(values, 0xff, 4 * count);
    free(values);
    return buffer;
}

static inline int *contents(cl_command_queue queue, cl_mem buffer) {
    int *values = malloc(4 * count_of(buffer));
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * count_of(buffer), values, NO_EVENTS));
    return values;
}

/* Element i of the buffer, as that queue reads it, must equal the expression. */
#define HOLDS(queue, buffer, expression)                                      \
    ({ int *held_ = contents(queue, buffer), count_ = count_of(buffer);       \
       for (int i = 0; i < count_; i++) CHECK(held_[i] == (int)(expression)); \
       free(held_); })

/* Has the test do something to a daemon, such as "kill 0". */
static inline void ask_test(const char *action) {
    printf("%s\n", action);
    fflush(stdout);
    while (getchar() != '\n') CHECK(errno == EINTR);
}

static void store_error(const char *text, const void *details, size_t size, void *data) {
    (void)details, (void)size, (void)data;
    last_error = strdup(text);
}

static void ignore_alarm(int number) { (void)number; }

/* Each millisecond, and without SA_RESTART. */
static inline void keep_signalling(void) {
    struct sigaction action = {.sa_handler = ignore_alarm};
    struct itimerval often = {{0, 1000}, {0, 1000}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
}

#define CASE(title)                                              \
    static void title(void);                                     \
    __attribute__((constructor)) static void register_##title(void) { \
        cases[case_count].name = #title;                         \
        cases[case_count++].run = title;                         \
    }                                                            \
    static void title(void)

int main(int argc, char **argv) {
    cl_uint count;
    int ran = 0;
    if (getenv("TEST_SIGNALS")) keep_signalling();
    OK(clGetPlatformIDs(1, &platform, &count));
    CHECK(count == 1);
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, &count));
    CHECK(count == 2);
    context = MAKE(clCreateContext, NULL, 2, devices, store_error, NULL);
    EACH(i, 2) queues[i] = MAKE(clCreateCommandQueue, context, devices[i], 0);
    for (; running < cases + case_count; running++)
        if (argc < 2 || strcmp(argv[1], running->name) == 0) running->run(), ran++;
    return !ran;
}
