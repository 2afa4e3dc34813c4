/* Allocations, pinned memory, and what the driver knows of an address. */
#include <stdlib.h>

#include "driver.h"

CUresult cuMemAlloc(CUdeviceptr *memory, size_t size) {
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    REQUIRE(size > 0, INVALID_VALUE);
    *memory = addresses_reserve(size, 256);
    range_add(ALLOCATED, *memory, size, physical_create(current_context()->gpu, size, 0));
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr memory) {
    REQUIRE_CONTEXT();
    REQUIRE_NO_WAITING_STREAM();
    LOCK_UNTIL_RETURN();
    Range *range = range_at(memory);
    REQUIRE(range && range->kind == ALLOCATED && range->base == memory, INVALID_VALUE);
    /* cuda.h leaves this undefined. */
    REQUIRE(range->physical->importers == 0, ILLEGAL_STATE);
    range_remove(range);
    return RECORD("\"base\": %llu", memory);
}

static void pin(void *memory, size_t size, bool is_portable) {
    Range *range = range_add(PINNED, (CUdeviceptr)memory, size, -1);
    if (is_portable) range->access = ~0u;
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    REQUIRE(posix_memalign(memory, 4096, size) == 0, OUT_OF_MEMORY);
    pin(*memory, size, flags & CU_MEMHOSTALLOC_PORTABLE);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned flags) {
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    REQUIRE(range_is_unused((CUdeviceptr)memory, size), HOST_MEMORY_ALREADY_REGISTERED);
    pin(memory, size, flags & CU_MEMHOSTREGISTER_PORTABLE);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory) {
    REQUIRE_CONTEXT();
    REQUIRE_NO_WAITING_STREAM();
    LOCK_UNTIL_RETURN();
    Range *range = range_at((CUdeviceptr)memory);
    REQUIRE(range && range->kind == PINNED && range->base == (CUdeviceptr)memory,
            HOST_MEMORY_NOT_REGISTERED);
    range_remove(range);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr memory) {
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    Range *range = range_at(memory);
    REQUIRE(range != NULL, NOT_FOUND);
    *base = range->base;
    *size = range->size;
    return CUDA_SUCCESS;
}

static bool get_attribute(const Range *range, CUdeviceptr address, CUpointer_attribute attribute,
                          void *value) {
    const Physical *physical = range->physical;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)value = range->context; break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = physical ? CU_MEMORYTYPE_DEVICE : range->base ? CU_MEMORYTYPE_HOST : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = device_of(physical ? physical->gpu : NO_GPU);
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = range->base ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)value = range->buffer_id; break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)value = false; break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = range->kind == ALLOCATED;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = range->base; break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = range->size; break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        *(unsigned *)value = physical ? physical->handle_types : 0;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: *(CUmemoryPool *)value = NULL; break;
    default: return false;
    }
    return true;
}

/* An address that the driver does not know is no error: its attributes are null. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr memory) {
    static const Range unknown;
    LOCK_UNTIL_RETURN();
    const Range *range = range_at(memory) ?: &unknown;
    for (unsigned at = 0; at < count; at++)
        REQUIRE(get_attribute(range, memory, attributes[at], values[at]), NOT_SUPPORTED);
    return CUDA_SUCCESS;
}
