/* A plain OpenCL program, as separate functions, on the loader's first device. Each
 * returns OpenCL's negative code when it fails; a loop returns its nanoseconds. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "clock.h"

#define TRY(call) for (cl_int error = (call); error;) return error
#define MAKE(object, function, ...) TRY(({ cl_int own; object = function(__VA_ARGS__, &own); own; }))

static const char *source =
    "kernel void empty() {}"
    "kernel void product(global const float *a, global const float *b, global float *c, int n) {"
    "    int column = get_global_id(0), row = get_global_id(1);"
    "    float sum = 0;"
    "    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[column * n + k];"
    "    c[row * n + column] = sum; }";

static cl_context context;
static cl_command_queue queue;
static cl_kernel empty, product;
static cl_mem buffers[3];

long open_device(char *name, long capacity)
{
    cl_platform_id platform;
    cl_device_id device;
    cl_program program;
    TRY(clGetPlatformIDs(1, &platform, NULL));
    TRY(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    MAKE(context, clCreateContext, NULL, 1, &device, NULL, NULL);
    MAKE(queue, clCreateCommandQueue, context, device, 0);
    MAKE(program, clCreateProgramWithSource, context, 1, &source, NULL);
    TRY(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    MAKE(empty, clCreateKernel, program, "empty");
    MAKE(product, clCreateKernel, program, "product");
    return clGetDeviceInfo(device, CL_DRIVER_VERSION, capacity, name, NULL);
}

long make_buffers(long size)
{
    for (int i = 0; i < 3; i++)
        MAKE(buffers[i], clCreateBuffer, context, CL_MEM_READ_WRITE, size, NULL);
    return 0;
}

long drop_buffers(void)
{
    for (int i = 0; i < 3; i++)
        TRY(clReleaseMemObject(buffers[i]));
    return 0;
}

long launch_loop(long launches, long count)
{
    long start = nanoseconds();
    while (count--) {
        for (long i = 0; i < launches; i++)
            TRY(clEnqueueNDRangeKernel(queue, empty, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
        TRY(clFinish(queue));
    }
    return nanoseconds() - start;
}

long write_loop(const void *data, long size, long count)
{
    long start = nanoseconds();
    while (count--) {
        TRY(clEnqueueWriteBuffer(queue, buffers[0], CL_FALSE, 0, size, data, 0, NULL, NULL));
        TRY(clFinish(queue));
    }
    return nanoseconds() - start;
}

long read_loop(void *data, long size, long count)
{
    long start = nanoseconds();
    while (count--)
        TRY(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, size, data, 0, NULL, NULL));
    return nanoseconds() - start;
}

/* c = a times the transpose of b, each n by n. */
long product_loop(const float *a, const float *b, float *c, long n, long count)
{
    size_t size = n * n * sizeof(float), range[] = {n, n}, group[] = {16, 16};
    long start = nanoseconds();
    while (count--) {
        TRY(clEnqueueWriteBuffer(queue, buffers[0], CL_FALSE, 0, size, a, 0, NULL, NULL));
        TRY(clEnqueueWriteBuffer(queue, buffers[1], CL_FALSE, 0, size, b, 0, NULL, NULL));
        for (int i = 0; i < 3; i++)
            TRY(clSetKernelArg(product, i, sizeof(cl_mem), &buffers[i]));
        TRY(clSetKernelArg(product, 3, sizeof(int), &(int){n}));
        TRY(clEnqueueNDRangeKernel(queue, product, 2, NULL, range, group, 0, NULL, NULL));
        TRY(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, size, c, 0, NULL, NULL));
    }
    return nanoseconds() - start;
}
