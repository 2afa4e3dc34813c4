/* Virtual memory. An allocation handle is a descriptor of its physical memory. */
#include <fcntl.h>
#include <unistd.h>

#include "driver.h"

enum { GRANULARITY = 2 << 20 };

static int duplicate(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }

static CUresult record_handle(const char *call, CUmemGenericAllocationHandle handle) {
    return record(call, "\"handle\": %llu", handle);
}

/* Whether whole mappings, with no gap between them, make up these addresses. */
static bool is_whole_mappings(CUdeviceptr base, size_t size) {
    Range *range = range_at(base);
    return range && range->kind == MAPPED && range->base == base && range->size <= size &&
           (range->size == size || is_whole_mappings(base + range->size, size - range->size));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    REQUIRE(size > 0 && size % GRANULARITY == 0 && flags == 0, INVALID_VALUE);
    REQUIRE(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
    int gpu = gpu_of(properties->location.id);
    REQUIRE(gpu != NO_GPU, INVALID_DEVICE);
    *handle = physical_create(gpu, size, properties->requestedHandleTypes);
    return record_handle(__func__, *handle);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *memory) {
    LOCK_UNTIL_RETURN();
    Range *range = range_at((CUdeviceptr)memory);
    REQUIRE(range && range->kind == MAPPED, INVALID_VALUE);
    *handle = duplicate(range->descriptor);
    return record_handle(__func__, *handle);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    REQUIRE(close(handle) == 0, INVALID_VALUE);
    return record_handle(__func__, handle);
}

static Physical header_of(CUmemGenericAllocationHandle handle) {
    Physical header = {.gpu = NO_GPU};
    return pread(handle, &header, sizeof header, 0) > 0 ? header : (Physical){.gpu = NO_GPU};
}

CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0, INVALID_VALUE);
    REQUIRE(header_of(handle).handle_types & type, INVALID_VALUE);
    *(int *)shareable = duplicate(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                        CUmemAllocationHandleType type) {
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, INVALID_VALUE);
    REQUIRE(header_of((uintptr_t)shareable).handle_types & type, INVALID_VALUE);
    *handle = duplicate((uintptr_t)shareable);
    return record_handle(__func__, *handle);
}

CUresult cuMemAddressReserve(CUdeviceptr *base, size_t size, size_t alignment, CUdeviceptr wanted,
                             unsigned long long flags) {
    (void)wanted; /* only a hint */
    LOCK_UNTIL_RETURN();
    REQUIRE(size > 0 && size % GRANULARITY == 0 && flags == 0, INVALID_VALUE);
    *base = addresses_reserve(size, alignment > GRANULARITY ? alignment : GRANULARITY);
    range_add(RESERVED, *base, size, -1);
    return RECORD("\"base\": %llu, \"size\": %zu", *base, size);
}

CUresult cuMemAddressFree(CUdeviceptr base, size_t size) {
    LOCK_UNTIL_RETURN();
    Range *reserved = range_reserved_at(base);
    REQUIRE(reserved && reserved->base == base && reserved->size == size, INVALID_VALUE);
    REQUIRE(range_is_unused(base, size), INVALID_VALUE);
    range_remove(reserved);
    return RECORD("\"base\": %llu, \"size\": %zu", base, size);
}

CUresult cuMemMap(CUdeviceptr base, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    LOCK_UNTIL_RETURN();
    Range *reserved = range_reserved_at(base);
    REQUIRE(reserved && base + size <= reserved->base + reserved->size, INVALID_VALUE);
    REQUIRE(base % GRANULARITY == 0 && range_is_unused(base, size), INVALID_VALUE);
    REQUIRE(offset == 0 && flags == 0 && size == header_of(handle).size, INVALID_VALUE);
    range_add(MAPPED, base, size, duplicate(handle));
    return RECORD("\"base\": %llu, \"size\": %zu", base, size);
}

CUresult cuMemUnmap(CUdeviceptr base, size_t size) {
    LOCK_UNTIL_RETURN();
    REQUIRE(is_whole_mappings(base, size), INVALID_VALUE);
    for (CUdeviceptr at = base; at < base + size;) {
        Range *range = range_at(at);
        at += range->size;
        range_remove(range);
    }
    return RECORD("\"base\": %llu, \"size\": %zu", base, size);
}

CUresult cuMemSetAccess(CUdeviceptr base, size_t size, const CUmemAccessDesc *access,
                        size_t count) {
    LOCK_UNTIL_RETURN();
    REQUIRE(count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, NOT_SUPPORTED);
    REQUIRE(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
    REQUIRE(is_whole_mappings(base, size), INVALID_VALUE);
    int gpu = gpu_of(access->location.id);
    REQUIRE(gpu != NO_GPU, INVALID_DEVICE);
    for (CUdeviceptr at = base; at < base + size; at += range_at(at)->size) {
        REQUIRE(can_reach(gpu, range_at(at)->physical->gpu), INVALID_DEVICE);
        range_at(at)->access |= 1u << gpu;
    }
    return RECORD("\"base\": %llu, \"size\": %zu, \"granted\": %d", base, size, gpu);
}
