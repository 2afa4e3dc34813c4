"""Loads CUDA's driver library."""
from libc.errno cimport EIO, ENODEV, ENOMEM
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen

from pyx.base.errors cimport fail
from pyx.memory.driver cimport Library, library_bind

cdef Cuda api


cdef void bind_all(Library* library) noexcept nogil:
    library_bind(library, &api.FuncGetParamInfo, "cuFuncGetParamInfo")
    library_bind(library, &api.StreamWaitValue32, "cuStreamWaitValue32_v2")
    library.missing = NULL  # those are optional
    library_bind(library, &api.Init, "cuInit")
    library_bind(library, &api.DriverGetVersion, "cuDriverGetVersion")
    library_bind(library, &api.GetErrorString, "cuGetErrorString")
    library_bind(library, &api.DeviceGetCount, "cuDeviceGetCount")
    library_bind(library, &api.DeviceGet, "cuDeviceGet")
    library_bind(library, &api.DeviceGetName, "cuDeviceGetName")
    library_bind(library, &api.DeviceGetUuid, "cuDeviceGetUuid_v2")
    library_bind(library, &api.DeviceGetAttribute, "cuDeviceGetAttribute")
    library_bind(library, &api.DeviceTotalMem, "cuDeviceTotalMem_v2")
    library_bind(library, &api.DevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain")
    library_bind(library, &api.DevicePrimaryCtxGetState, "cuDevicePrimaryCtxGetState")
    library_bind(library, &api.CtxGetCurrent, "cuCtxGetCurrent")
    library_bind(library, &api.CtxPushCurrent, "cuCtxPushCurrent_v2")
    library_bind(library, &api.CtxPopCurrent, "cuCtxPopCurrent_v2")
    library_bind(library, &api.ThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode")
    library_bind(library, &api.MemAlloc, "cuMemAlloc_v2")
    library_bind(library, &api.MemFree, "cuMemFree_v2")
    library_bind(library, &api.MemHostAlloc, "cuMemHostAlloc")
    library_bind(library, &api.MemHostRegister, "cuMemHostRegister_v2")
    library_bind(library, &api.MemHostUnregister, "cuMemHostUnregister")
    library_bind(library, &api.MemGetAddressRange, "cuMemGetAddressRange_v2")
    library_bind(library, &api.PointerGetAttributes, "cuPointerGetAttributes")
    library_bind(library, &api.PointerSetAttribute, "cuPointerSetAttribute")
    library_bind(library, &api.IpcGetMemHandle, "cuIpcGetMemHandle")
    library_bind(library, &api.IpcOpenMemHandle, "cuIpcOpenMemHandle_v2")
    library_bind(library, &api.IpcCloseMemHandle, "cuIpcCloseMemHandle")
    library_bind(library, &api.MemRetainAllocationHandle, "cuMemRetainAllocationHandle")
    library_bind(library, &api.MemRelease, "cuMemRelease")
    library_bind(library, &api.MemExportToShareableHandle, "cuMemExportToShareableHandle")
    library_bind(library, &api.MemImportFromShareableHandle, "cuMemImportFromShareableHandle")
    library_bind(library, &api.MemAddressReserve, "cuMemAddressReserve")
    library_bind(library, &api.MemAddressFree, "cuMemAddressFree")
    library_bind(library, &api.MemMap, "cuMemMap")
    library_bind(library, &api.MemUnmap, "cuMemUnmap")
    library_bind(library, &api.MemSetAccess, "cuMemSetAccess")
    library_bind(library, &api.MemsetD8Async, "cuMemsetD8Async")
    library_bind(library, &api.MemcpyHtoDAsync, "cuMemcpyHtoDAsync_v2")
    library_bind(library, &api.MemcpyDtoHAsync, "cuMemcpyDtoHAsync_v2")
    library_bind(library, &api.MemcpyDtoDAsync, "cuMemcpyDtoDAsync_v2")
    library_bind(library, &api.MemcpyPeerAsync, "cuMemcpyPeerAsync")
    library_bind(library, &api.StreamCreate, "cuStreamCreate")
    library_bind(library, &api.StreamQuery, "cuStreamQuery")
    library_bind(library, &api.StreamIsCapturing, "cuStreamIsCapturing")
    library_bind(library, &api.StreamSynchronize, "cuStreamSynchronize")
    library_bind(library, &api.EventCreate, "cuEventCreate")
    library_bind(library, &api.EventRecord, "cuEventRecord")
    library_bind(library, &api.EventQuery, "cuEventQuery")
    library_bind(library, &api.ModuleLoadData, "cuModuleLoadData")
    library_bind(library, &api.ModuleUnload, "cuModuleUnload")
    library_bind(library, &api.ModuleGetFunction, "cuModuleGetFunction")
    library_bind(library, &api.FuncGetAttribute, "cuFuncGetAttribute")
    library_bind(library, &api.FuncSetAttribute, "cuFuncSetAttribute")
    library_bind(library, &api.LaunchKernel, "cuLaunchKernel")
    library_bind(library, &api.GraphCreate, "cuGraphCreate")
    library_bind(library, &api.GraphAddKernelNode, "cuGraphAddKernelNode")
    library_bind(library, &api.GraphInstantiateWithFlags, "cuGraphInstantiateWithFlags")
    library_bind(library, &api.GraphDestroy, "cuGraphDestroy")
    library_bind(library, &api.GraphLaunch, "cuGraphLaunch")
    library_bind(library, &api.GraphExecDestroy, "cuGraphExecDestroy")
    library_bind(library, &api.StreamGetCtx, "cuStreamGetCtx")
    library_bind(library, &api.StreamGetCaptureInfo, "cuStreamGetCaptureInfo_v2")
    library_bind(library, &api.UserObjectCreate, "cuUserObjectCreate")
    library_bind(library, &api.GraphRetainUserObject, "cuGraphRetainUserObject")
    library_bind(library, &api.CtxCreate, "cuCtxCreate_v2")


cdef int cuda_load() noexcept nogil:
    cdef Library library = Library(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), NULL)
    if library.handle == NULL:
        return fail(ENODEV, "NVIDIA's driver is not installed: %s", dlerror())
    bind_all(&library)
    if library.missing != NULL:
        return fail(ENODEV, "NVIDIA's driver lacks %s; upgrade it", library.missing)
    return 0


cdef const Cuda* cu() noexcept nogil:
    return &api


cdef const char* cuda_explain(int status) noexcept nogil:
    cdef const char* text = NULL
    api.GetErrorString(status, &text)
    return text if text != NULL else <const char*>"unknown error"


cdef int cuda_check(int status, const char* action) noexcept nogil:
    if status == 0:
        return 0
    return fail(ENOMEM if status == CUDA_ERROR_OUT_OF_MEMORY else EIO,
                "CUDA could not %s: %s (error %d)", action, cuda_explain(status), status)


cdef uint64_t cuda_pointer_attribute(const char* memory, int attribute) noexcept nogil:
    cdef uint64_t value = 0  # a narrower one fills the low bytes
    cdef void* place = &value
    return value if api.PointerGetAttributes(1, &attribute, &place, memory) == 0 else 0
