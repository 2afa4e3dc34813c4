/* The table by which OpenCL's loader calls the driver. Cython cannot write a constant one. */
#include "dispatch.h"

#include <string.h>

/* These are written in Cython, as icd_NAME. */
#define CALLS(X)                                                                                   \
    X(GetPlatformIDs) X(GetPlatformInfo) X(GetDeviceIDs) X(CreateSubDevices) X(CreateContext)      \
    X(CreateContextFromType) X(SetContextDestructorCallback) X(CreateCommandQueue)                 \
    X(CreateCommandQueueWithProperties) X(Flush) X(Finish) X(CreateBuffer)                         \
    X(CreateBufferWithProperties) X(CreateSubBuffer) X(SetMemObjectDestructorCallback)             \
    X(CreateImage) X(CreateImage2D) X(CreateImage3D) X(CreateImageWithProperties) X(GetImageInfo)  \
    X(GetSupportedImageFormats) X(CreateSampler) X(CreateSamplerWithProperties)                    \
    X(CreateProgramWithSource) X(CreateProgramWithBinary) X(CreateProgramWithBuiltInKernels)       \
    X(BuildProgram) X(CompileProgram) X(LinkProgram) X(GetProgramBuildInfo) X(CreateKernel)        \
    X(CreateKernelsInProgram) X(CloneKernel) X(SetKernelArg) X(GetKernelArgInfo)                   \
    X(GetKernelWorkGroupInfo) X(WaitForEvents) X(GetEventProfilingInfo) X(SetEventCallback)        \
    X(CreateUserEvent) X(SetUserEventStatus) X(EnqueueReadBuffer) X(EnqueueWriteBuffer)            \
    X(EnqueueReadBufferRect) X(EnqueueWriteBufferRect) X(EnqueueReadImage) X(EnqueueWriteImage)    \
    X(EnqueueCopyBuffer) X(EnqueueCopyBufferRect) X(EnqueueCopyImage) X(EnqueueCopyImageToBuffer)  \
    X(EnqueueCopyBufferToImage) X(EnqueueFillBuffer) X(EnqueueFillImage)                           \
    X(EnqueueMigrateMemObjects) X(EnqueueMapBuffer) X(EnqueueMapImage) X(EnqueueUnmapMemObject)    \
    X(EnqueueNDRangeKernel) X(EnqueueTask) X(EnqueueMarker) X(EnqueueBarrier)                      \
    X(EnqueueWaitForEvents) X(EnqueueMarkerWithWaitList) X(EnqueueBarrierWithWaitList)

/* Each kind of object, with the words in its CL_INVALID_ and CL_..._REFERENCE_COUNT names. */
#define OBJECTS(X)                                                                                 \
    X(Device, cl_device_id, DEVICE, DEVICE) X(Context, cl_context, CONTEXT, CONTEXT)               \
    X(CommandQueue, cl_command_queue, COMMAND_QUEUE, QUEUE) X(MemObject, cl_mem, MEM_OBJECT, MEM)  \
    X(Sampler, cl_sampler, SAMPLER, SAMPLER) X(Program, cl_program, PROGRAM, PROGRAM)              \
    X(Kernel, cl_kernel, KERNEL, KERNEL) X(Event, cl_event, EVENT, EVENT)

/* These return CL_INVALID_OPERATION. */
#define REFUSED(X)                                                                                 \
    X(SetCommandQueueProperty) X(EnqueueNativeKernel) X(GetGLObjectInfo) X(GetGLTextureInfo)       \
    X(EnqueueAcquireGLObjects) X(EnqueueReleaseGLObjects) X(GetGLContextInfoKHR)                   \
    X(GetDeviceIDsFromD3D10KHR) X(EnqueueAcquireD3D10ObjectsKHR) X(EnqueueReleaseD3D10ObjectsKHR)  \
    X(GetDeviceIDsFromD3D11KHR) X(EnqueueAcquireD3D11ObjectsKHR) X(EnqueueReleaseD3D11ObjectsKHR)  \
    X(GetDeviceIDsFromDX9MediaAdapterKHR) X(EnqueueAcquireDX9MediaSurfacesKHR)                     \
    X(EnqueueReleaseDX9MediaSurfacesKHR) X(EnqueueAcquireEGLObjectsKHR)                            \
    X(EnqueueReleaseEGLObjectsKHR) X(CreateSubDevicesEXT) X(RetainDeviceEXT) X(ReleaseDeviceEXT)   \
    X(GetPipeInfo) X(SVMFree) X(EnqueueSVMFree) X(EnqueueSVMMemcpy) X(EnqueueSVMMemFill)           \
    X(EnqueueSVMMap) X(EnqueueSVMUnmap) X(EnqueueSVMMigrateMem) X(SetKernelArgSVMPointer)          \
    X(SetKernelExecInfo) X(GetKernelSubGroupInfoKHR) X(GetKernelSubGroupInfo)                      \
    X(GetDeviceAndHostTimer) X(GetHostTimer) X(SetDefaultDeviceCommandQueue)                       \
    X(SetProgramReleaseCallback) X(SetProgramSpecializationConstant)

/* These store it through their last parameter, which follows that many others. */
#define NOT_MADE(X)                                                                                \
    X(CreateFromGLBuffer, 3) X(CreateFromGLRenderbuffer, 3) X(CreateFromGLTexture, 5)              \
    X(CreateFromGLTexture2D, 5) X(CreateFromGLTexture3D, 5) X(CreateEventFromGLsyncKHR, 2)         \
    X(CreateFromD3D10BufferKHR, 3) X(CreateFromD3D10Texture2DKHR, 4)                               \
    X(CreateFromD3D10Texture3DKHR, 4) X(CreateFromD3D11BufferKHR, 3)                               \
    X(CreateFromD3D11Texture2DKHR, 4) X(CreateFromD3D11Texture3DKHR, 4)                            \
    X(CreateFromDX9MediaSurfaceKHR, 5) X(CreateFromEGLImageKHR, 5) X(CreateEventFromEGLSyncKHR, 3) \
    X(CreatePipe, 5) X(CreateProgramWithIL, 3)

#define DECLARE(name) extern __typeof__(cl##name) icd_##name;
CALLS(DECLARE)

int object_retain(void *handle, int kind), object_release(void *handle, int kind);

typedef int Describe(void *object, unsigned name, Query query);
int object_info(void *handle, int kind, Describe *describe, unsigned references_name, unsigned name,
                Query query);

#define DEFINE_OBJECT_CALLS(name, type, KIND, INFO)                                                \
    extern Describe icd_Describe##name;                                                            \
    static cl_int retain##name(type it) { return object_retain(it, CL_INVALID_##KIND); }           \
    static cl_int release##name(type it) { return object_release(it, CL_INVALID_##KIND); }         \
    static cl_int get##name(type it, cl_uint key, size_t capacity, void *value, size_t *size)      \
    {                                                                                              \
        return object_info(it, CL_INVALID_##KIND, icd_Describe##name, CL_##INFO##_REFERENCE_COUNT, \
                           key, (Query){capacity, value, size});                                   \
    }
OBJECTS(DEFINE_OBJECT_CALLS)

static cl_int refuse(void) { return CL_INVALID_OPERATION; }
static void *no_memory(void) { return NULL; }
static cl_int unload_compiler(void) { return CL_SUCCESS; }

static void *not_made(cl_int *error)
{
    if (error)
        *error = CL_INVALID_OPERATION;
    return NULL;
}

static void *not_made_2(void *a, void *b, cl_int *error) { return not_made(error); }
static void *not_made_3(void *a, void *b, void *c, cl_int *error) { return not_made(error); }
static void *not_made_4(void *a, void *b, void *c, void *d, cl_int *error)
{
    return not_made(error);
}
static void *not_made_5(void *a, void *b, void *c, void *d, void *e, cl_int *error)
{
    return not_made(error);
}

static void *find_extension(const char *name)
{
    if (name && strcmp(name, "clGetPlatformInfo") == 0) /* some loaders ask for it here */
        return (void *)icd_GetPlatformInfo;
    return name && strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)icd_GetPlatformIDs : NULL;
}

static void *find_extension_for(cl_platform_id platform, const char *name)
{
    return platform == (const void *)&the_platform ? find_extension(name) : NULL;
}

static cl_int unload_compiler_for(cl_platform_id platform)
{
    return platform == (const void *)&the_platform ? CL_SUCCESS : CL_INVALID_PLATFORM;
}

#define CALL_SLOT(name) .cl##name = icd_##name,
#define OBJECT_SLOTS(name, type, KIND, INFO) \
    .clRetain##name = retain##name, .clRelease##name = release##name, \
    .clGet##name##Info = get##name,
#define REFUSED_SLOT(name) .cl##name = (void *)refuse,
#define NOT_MADE_SLOT(name, others) .cl##name = (void *)not_made_##others,

const cl_icd_dispatch dispatch_table = {
    CALLS(CALL_SLOT) OBJECTS(OBJECT_SLOTS) REFUSED(REFUSED_SLOT) NOT_MADE(NOT_MADE_SLOT)
    .clSVMAlloc = (void *)no_memory,
    .clUnloadCompiler = unload_compiler,
    .clUnloadPlatformCompiler = unload_compiler_for,
    .clGetExtensionFunctionAddress = find_extension,
    .clGetExtensionFunctionAddressForPlatform = find_extension_for,
};

const void *const the_platform = &dispatch_table;

/* What the loader looks up by name. Nothing here calls these, since the loader's own would win. */

void *clGetExtensionFunctionAddress(const char *name) { return find_extension(name); }

cl_int clIcdGetPlatformIDsKHR(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    return icd_GetPlatformIDs(capacity, platforms, count);
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t capacity,
                         void *value, size_t *size)
{
    return icd_GetPlatformInfo(platform, name, capacity, value, size);
}
