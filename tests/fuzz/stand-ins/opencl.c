/* An OpenCL loader and driver that runs nothing. It counts references, checks ranges, and touches
 * all the memory that it is given, so the sanitizer sees the server's faults and no driver's. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 1 << 20, PIXEL = 4 };

typedef struct {
    const cl_icd_dispatch *calls;
    atomic_int references;
    size_t size;
    char data[];
} Object;
#define TAIL unsigned count, Object **waits, Object **event
#define DONE finish(count, waits, event)

static cl_icd_dispatch calls;
static volatile size_t seen;

static Object *make(size_t size, int *status) {
    Object *made = size > MAX_SIZE ? NULL : calloc(1, sizeof(Object) + size);
    if (made) *made = (Object){&calls, 1, size};
    if (status) *status = made ? 0 : CL_INVALID_BUFFER_SIZE;
    return made;
}

static int retain(Object *object) { return object->references++, 0; }
static int release(Object *object) { return --object->references ? 0 : (free(object), 0); }
static int touch(Object *object) { return seen = object->size, 0; }

static void read_all(const void *data, size_t size) {
    for (size_t at = 0; at < size; at++) seen += ((const char *)data)[at];
}

static int finish(TAIL) {
    while (count) touch(waits[--count]);
    if (event) *event = make(0, NULL);
    return 0;
}

static int get_info(Object *object, unsigned name, size_t capacity, void *value, size_t *size) {
    const char *text = name == CL_PLATFORM_VERSION ? "OpenCL 1.2" : NULL;
    size_t number = name == CL_MEM_SIZE ? object->size
                    : name == CL_IMAGE_ELEMENT_SIZE
                        ? PIXEL
                        : name == CL_PROGRAM_NUM_DEVICES || name == CL_PROGRAM_BINARY_SIZES;
    size_t length = text ? strlen(text) + 1 : capacity && capacity < 8 ? capacity : 8;
    if (size) *size = length;
    if (name == CL_PROGRAM_BINARIES) **(char **)value = 0;
    else if (value) memcpy(value, text ? (void *)text : &number, length);
    return touch(object);
}

static int get_info_of(Object *object, void *part, unsigned name, size_t capacity, void *value,
                   size_t *size) {
    return get_info(object, name, capacity, value, size);
}

static int list(Object *owner, cl_ulong type, unsigned capacity, Object **found, unsigned *count) {
    static Object device = {&calls, 1 << 30};
    return *found = &device, *count = 1, 0;
}

static int create_sub_devices(Object *device, const intptr_t *properties, unsigned capacity,
                              Object **made, unsigned *count) {
    while (*properties) properties++;
    if (capacity) *made = make(0, NULL);
    return *count = 1, touch(device);
}

static int formats(Object *context, cl_ulong flags, unsigned type, unsigned capacity,
                   cl_image_format *found, unsigned *count) {
    if (count) *count = 2;
    if (found) memset(found, 0, capacity * sizeof *found);
    return touch(context);
}

static Object *new_context(void *properties, unsigned count, Object **devices, void *callback,
                           void *data, int *status) {
    return finish(count, devices, NULL), make(count ? 0 : SIZE_MAX, status);
}

static Object *new_queue(Object *context, Object *device, cl_ulong flags, int *status) {
    return make(touch(context) + touch(device), status);
}

static Object *new_buffer(Object *context, cl_ulong flags, size_t size, void *host, int *status) {
    return make(size + touch(context), status);
}

static Object *new_sub_buffer(Object *whole, cl_ulong flags, unsigned type,
                              cl_buffer_region *region, int *status) {
    return make(region->size <= whole->size ? region->size : SIZE_MAX, status);
}

static Object *new_image(Object *context, cl_ulong flags, void *format, cl_image_desc *shape,
                         void *host, int *status) {
    return make(shape->image_width % MAX_SIZE * PIXEL + touch(context), status);
}

static Object *new_sampler(Object *context, int a, int b, int c, int *status) {
    return make(touch(context), status);
}

static Object *from_source(Object *context, int count, char **text, void *sizes, int *status) {
    return seen = strlen(*text), make(touch(context), status);
}

static Object *from_binary(Object *context, int count, void *devices, size_t *size, char **code,
                           void *statuses, int *status) {
    return read_all(*code, *size), make(touch(context), status);
}

static Object *from_names(Object *context, int count, void *devices, char *names, int *status) {
    return from_source(context, 1, &names, NULL, status);
}

static Object *new_kernel(Object *program, char *name, int *status) {
    return from_source(program, 1, &name, NULL, status);
}

static int build(Object *program, int count, void *devices, char *options) {
    return seen = strlen(options), touch(program);
}

static Object *link_program(Object *context, int devices, void *list, char *options, unsigned count,
                       Object **inputs, void *callback, void *data, int *status) {
    return finish(count, inputs, NULL), from_source(context, 1, &options, NULL, status);
}

static int set(Object *kernel, unsigned index, size_t size, void *value) {
    return read_all(value, value ? size : 0), touch(kernel);
}

static int marker(Object *queue, TAIL) { return touch(queue), DONE; }

static int launch(Object *queue, Object *kernel, unsigned dimensions, size_t *offset, size_t *items,
                  size_t *group, TAIL) {
    return read_all(items, dimensions * sizeof *items), touch(kernel), DONE;
}

static int migrate(Object *queue, unsigned moved, Object **objects, cl_ulong flags, TAIL) {
    return finish(moved, objects, NULL), DONE;
}

static int transfer(Object *queue, Object *memory, int blocks, size_t at, size_t size, char *host,
                TAIL) {
    if (at > memory->size || size > memory->size - at) return CL_INVALID_VALUE;
    return read_all(host, size), DONE;
}

static int transfer_box(Object *queue, Object *memory, int blocks, void *at, void *host_at,
                        size_t *box, size_t a, size_t b, size_t c, size_t d, char *host, TAIL) {
    return transfer(queue, memory, 0, 0, box[0] * box[1] * box[2], host, count, waits,
                    event);
}

static int transfer_pixels(Object *queue, Object *image, int blocks, void *at, size_t *box,
                           size_t a, size_t b, char *host, TAIL) {
    return transfer(queue, image, 0, 0, PIXEL * box[0] * box[1] * box[2], host, count, waits,
                    event);
}

static int copy(Object *queue, Object *from, Object *to, size_t a, size_t b, size_t c, TAIL) {
    return touch(from), touch(to), DONE;
}

static int copy_box(Object *queue, Object *from, Object *to, void *a, void *b, void *c, size_t d,
                    size_t e, size_t f, size_t g, TAIL) {
    return touch(from), touch(to), DONE;
}

static int fill(Object *queue, Object *memory, char *pattern, size_t size, size_t a, size_t b,
                TAIL) {
    return read_all(pattern, size), touch(memory), DONE;
}

static int fill_image(Object *queue, Object *image, char *colour, void *at, void *box, TAIL) {
    return read_all(colour, 16), touch(image), DONE;
}

static void *map(Object *queue, Object *memory, int blocks, cl_ulong flags, size_t at, size_t size,
                 TAIL, int *status) {
    *status = transfer(queue, memory, 0, at, size, (char *)((uintptr_t)memory->data + at), count,
                       waits, event);
    return *status ? NULL : memory->data + at;
}

static int unmap(Object *queue, Object *memory, void *host, TAIL) { return touch(memory), DONE; }
static int await(unsigned count, Object **events) { return finish(count, events, NULL); }

static int call_back(Object *event, int when, void (*call)(Object *, int, void *), void *data) {
    return call(event, 0, data), 0;
}

#define AS(function, ...)                                                                     \
    for (void **each[] = {__VA_ARGS__}, ***at = each; at < each + sizeof each / sizeof *each; \
         at++)                                                                                \
    **at = function
#define CL(name) (void **)&calls.cl##name

int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
    AS(retain, CL(RetainCommandQueue), CL(RetainEvent), CL(RetainMemObject));
    AS(release, CL(ReleaseCommandQueue), CL(ReleaseContext), CL(ReleaseDevice), CL(ReleaseEvent),
       CL(ReleaseKernel), CL(ReleaseMemObject), CL(ReleaseProgram), CL(ReleaseSampler));
    AS(get_info, CL(GetDeviceInfo), CL(GetEventInfo), CL(GetEventProfilingInfo), CL(GetImageInfo),
       CL(GetKernelInfo), CL(GetMemObjectInfo), CL(GetPlatformInfo), CL(GetProgramInfo));
    AS(get_info_of, CL(GetKernelArgInfo), CL(GetKernelWorkGroupInfo), CL(GetProgramBuildInfo));
    AS(list, CL(GetDeviceIDs));
    AS(create_sub_devices, CL(CreateSubDevices));
    AS(formats, CL(GetSupportedImageFormats));
    AS(new_context, CL(CreateContext));
    AS(new_queue, CL(CreateCommandQueue));
    AS(new_buffer, CL(CreateBuffer));
    AS(new_sub_buffer, CL(CreateSubBuffer));
    AS(new_image, CL(CreateImage));
    AS(new_sampler, CL(CreateSampler));
    AS(from_source, CL(CreateProgramWithSource));
    AS(from_binary, CL(CreateProgramWithBinary));
    AS(from_names, CL(CreateProgramWithBuiltInKernels));
    AS(new_kernel, CL(CreateKernel));
    AS(build, CL(BuildProgram), CL(CompileProgram));
    AS(link_program, CL(LinkProgram));
    AS(set, CL(SetKernelArg));
    AS(touch, CL(Flush));
    AS(marker, CL(EnqueueMarkerWithWaitList), CL(EnqueueBarrierWithWaitList));
    AS(launch, CL(EnqueueNDRangeKernel));
    AS(migrate, CL(EnqueueMigrateMemObjects));
    AS(transfer, CL(EnqueueReadBuffer), CL(EnqueueWriteBuffer));
    AS(transfer_box, CL(EnqueueReadBufferRect), CL(EnqueueWriteBufferRect));
    AS(transfer_pixels, CL(EnqueueReadImage), CL(EnqueueWriteImage));
    AS(copy, CL(EnqueueCopyBuffer), CL(EnqueueCopyImage), CL(EnqueueCopyImageToBuffer),
       CL(EnqueueCopyBufferToImage));
    AS(copy_box, CL(EnqueueCopyBufferRect));
    AS(fill, CL(EnqueueFillBuffer));
    AS(fill_image, CL(EnqueueFillImage));
    AS(map, CL(EnqueueMapBuffer));
    AS(unmap, CL(EnqueueUnmapMemObject));
    AS(await, CL(WaitForEvents));
    AS(call_back, CL(SetEventCallback));
    return *platforms = (cl_platform_id)make(0, NULL), *count = 1, 0;
}
