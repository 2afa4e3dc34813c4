# The part of CUDA's driver API that Skiff uses, so that it builds without the toolkit. Handles and
# device addresses are all pointers here, which is how 64-bit Linux passes them.
from libc.stdint cimport uint64_t

cdef enum:
    CUDA_ERROR_INVALID_VALUE = 1
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NOT_INITIALIZED = 3
    CUDA_ERROR_NOT_READY = 600
    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97

    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8

    CU_POINTER_ATTRIBUTE_CONTEXT = 1
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12
    CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES = 14
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17

    CU_MEMORYTYPE_HOST = 1
    CU_MEMORYTYPE_DEVICE = 2
    CU_STREAM_NON_BLOCKING = 1
    CU_STREAM_CAPTURE_MODE_RELAXED = 2
    CU_STREAM_CAPTURE_STATUS_ACTIVE = 1
    CU_STREAM_WAIT_VALUE_GEQ = 0
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1
    CU_GRAPH_USER_OBJECT_MOVE = 1
    CU_EVENT_DISABLE_TIMING = 2
    CU_MEMHOSTALLOC_PORTABLE = 1
    CU_MEMHOSTREGISTER_PORTABLE = 1
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1
    CU_IPC_HANDLE_SIZE = 64
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1
    CU_MEM_LOCATION_TYPE_DEVICE = 1
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3

cdef struct IpcHandle:
    char reserved[CU_IPC_HANDLE_SIZE]

cdef struct MemoryAccess:
    int location_type
    int device
    int flags

cdef struct KernelNode:
    void* function
    unsigned groups_x, groups_y, groups_z
    unsigned x, y, z
    unsigned shared_bytes
    void** arguments
    void** extra

cdef struct Cuda:
    int (*Init)(unsigned flags) noexcept nogil
    int (*DriverGetVersion)(int* version) noexcept nogil
    int (*GetErrorString)(int status, const char** text) noexcept nogil
    int (*DeviceGetCount)(int* count) noexcept nogil
    int (*DeviceGet)(int* device, int ordinal) noexcept nogil
    int (*DeviceGetName)(char* name, int capacity, int device) noexcept nogil
    int (*DeviceGetUuid)(unsigned char* uuid, int device) noexcept nogil
    int (*DeviceGetAttribute)(int* value, int attribute, int device) noexcept nogil
    int (*DeviceTotalMem)(size_t* size, int device) noexcept nogil
    int (*DevicePrimaryCtxRetain)(void** context, int device) noexcept nogil
    int (*DevicePrimaryCtxGetState)(int device, unsigned* flags, int* is_active) noexcept nogil
    int (*CtxGetCurrent)(void** context) noexcept nogil
    int (*CtxPushCurrent)(void* context) noexcept nogil
    int (*CtxPopCurrent)(void** context) noexcept nogil
    int (*ThreadExchangeStreamCaptureMode)(int* mode) noexcept nogil

    int (*MemAlloc)(char** memory, size_t length) noexcept nogil
    int (*MemFree)(char* memory) noexcept nogil
    int (*MemHostAlloc)(char** memory, size_t length, unsigned flags) noexcept nogil
    int (*MemHostRegister)(char* memory, size_t length, unsigned flags) noexcept nogil
    int (*MemHostUnregister)(char* memory) noexcept nogil
    int (*MemGetAddressRange)(char** base, size_t* size, const char* memory) noexcept nogil
    int (*PointerGetAttributes)(unsigned count, int* attributes, void** values,
                                const char* memory) noexcept nogil
    int (*PointerSetAttribute)(const void* value, int attribute, char* memory) noexcept nogil
    int (*IpcGetMemHandle)(IpcHandle* handle, char* base) noexcept nogil
    int (*IpcOpenMemHandle)(char** base, IpcHandle handle, unsigned flags) noexcept nogil
    int (*IpcCloseMemHandle)(char* base) noexcept nogil

    int (*MemRetainAllocationHandle)(uint64_t* handle, void* memory) noexcept nogil
    int (*MemRelease)(uint64_t handle) noexcept nogil
    int (*MemExportToShareableHandle)(void* shareable, uint64_t handle, int type,
                                      uint64_t flags) noexcept nogil
    int (*MemImportFromShareableHandle)(uint64_t* handle, void* shareable, int type) noexcept nogil
    int (*MemAddressReserve)(char** memory, size_t size, size_t alignment, char* wanted,
                             uint64_t flags) noexcept nogil
    int (*MemAddressFree)(char* memory, size_t size) noexcept nogil
    int (*MemMap)(char* memory, size_t size, size_t offset, uint64_t handle,
                  uint64_t flags) noexcept nogil
    int (*MemUnmap)(char* memory, size_t size) noexcept nogil
    int (*MemSetAccess)(char* memory, size_t size, const MemoryAccess* access,
                        size_t count) noexcept nogil

    int (*MemsetD8Async)(char* target, unsigned char value, size_t length,
                         void* stream) noexcept nogil
    int (*MemcpyHtoDAsync)(char* target, const char* source, size_t length,
                           void* stream) noexcept nogil
    int (*MemcpyDtoHAsync)(char* target, const char* source, size_t length,
                           void* stream) noexcept nogil
    int (*MemcpyDtoDAsync)(char* target, const char* source, size_t length,
                           void* stream) noexcept nogil
    int (*MemcpyPeerAsync)(char* target, void* target_context, const char* source,
                           void* source_context, size_t length, void* stream) noexcept nogil
    int (*StreamCreate)(void** stream, unsigned flags) noexcept nogil
    int (*StreamQuery)(void* stream) noexcept nogil
    int (*StreamIsCapturing)(void* stream, int* status) noexcept nogil
    int (*StreamSynchronize)(void* stream) noexcept nogil
    int (*EventCreate)(void** event, unsigned flags) noexcept nogil
    int (*EventRecord)(void* event, void* stream) noexcept nogil
    int (*EventQuery)(void* event) noexcept nogil

    int (*ModuleLoadData)(void** module, const void* image) noexcept nogil
    int (*ModuleUnload)(void* module) noexcept nogil
    int (*ModuleGetFunction)(void** function, void* module, const char* name) noexcept nogil
    int (*FuncGetAttribute)(int* value, int attribute, void* function) noexcept nogil
    int (*FuncSetAttribute)(void* function, int attribute, int value) noexcept nogil
    # NULL before CUDA 12.4.
    int (*FuncGetParamInfo)(void* function, size_t index, size_t* offset,
                            size_t* size) noexcept nogil
    int (*LaunchKernel)(void* function, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                        unsigned x, unsigned y, unsigned z, unsigned shared_bytes, void* stream,
                        void** arguments, void** extra) noexcept nogil

    int (*GraphCreate)(void** graph, unsigned flags) noexcept nogil
    int (*GraphAddKernelNode)(void** node, void* graph, void** after, size_t after_count,
                              const KernelNode* launch) noexcept nogil
    int (*GraphInstantiateWithFlags)(void** executable, void* graph, uint64_t flags) noexcept nogil
    int (*GraphDestroy)(void* graph) noexcept nogil
    int (*GraphLaunch)(void* executable, void* stream) noexcept nogil
    int (*GraphExecDestroy)(void* executable) noexcept nogil

    # Only enqueued calls use these. The first is NULL before CUDA 11.7.
    int (*StreamWaitValue32)(void* stream, char* word, unsigned value,
                             unsigned flags) noexcept nogil
    int (*StreamGetCtx)(void* stream, void** context) noexcept nogil
    int (*StreamGetCaptureInfo)(void* stream, int* status, uint64_t* id, void** graph,
                                const void*** after, size_t* after_count) noexcept nogil
    int (*UserObjectCreate)(void** user_object, void* context, void* destroy, unsigned references,
                            unsigned flags) noexcept nogil
    int (*GraphRetainUserObject)(void* graph, void* user_object, unsigned count,
                                 unsigned flags) noexcept nogil
    int (*CtxCreate)(void** context, unsigned flags, int device) noexcept nogil

cdef extern int cuda_load() noexcept nogil
cdef extern const Cuda* cu() noexcept nogil
cdef extern const char* cuda_explain(int status) noexcept nogil
# 0 for success. Otherwise it fails with ENOMEM or EIO: "CUDA could not ACTION: why".
cdef extern int cuda_check(int status, const char* action) noexcept nogil
# One of cuPointerGetAttributes' values, or 0. It needs no context.
cdef extern uint64_t cuda_pointer_attribute(const char* memory, int attribute) noexcept nogil
