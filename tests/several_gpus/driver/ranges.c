/* Physical memory, and the addresses at which this process has it. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

static Range *ranges;
static unsigned long long last_buffer_id;

Physical *physical_map(int descriptor) {
    struct stat file;
    if (fstat(descriptor, &file) < 0) abort();
    void *physical = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (physical == MAP_FAILED) abort();
    return physical;
}

void physical_unmap(Physical *physical) { munmap(physical, sizeof *physical + physical->size); }

/* Returns its descriptor. */
int physical_create(int gpu, size_t size, int handle_types) {
    int descriptor = memfd_create("gpu", MFD_CLOEXEC);
    if (ftruncate(descriptor, sizeof(Physical) + size) < 0) abort();
    Physical *physical = physical_map(descriptor);
    *physical = (Physical){.gpu = gpu, .handle_types = handle_types, .size = size};
    physical_unmap(physical);
    return descriptor;
}

/* They are never given back, so that a stale address cannot reach newer memory. */
CUdeviceptr addresses_reserve(size_t size, size_t alignment) {
    void *start = mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) abort();
    return ((CUdeviceptr)start + alignment - 1) / alignment * alignment;
}

/* The range takes over the descriptor of its physical memory, which may be -1. */
Range *range_add(Kind kind, CUdeviceptr base, size_t size, int descriptor) {
    Range *range = malloc(sizeof *range);
    *range = (Range){.next = ranges, .kind = kind, .base = base, .size = size,
                     .buffer_id = ++last_buffer_id, .descriptor = descriptor,
                     .physical = descriptor >= 0 ? physical_map(descriptor) : NULL};
    if (kind != RESERVED && kind != MAPPED) {
        range->context = current_context();
        range->access = 1u << range->context->gpu;
    }
    return ranges = range;
}

void range_remove(Range *range) {
    Range **link = &ranges;
    while (*link != range) link = &(*link)->next;
    *link = range->next;
    if (range->physical) {
        physical_unmap(range->physical);
        close(range->descriptor);
    }
    free(range);
}

static Range *find(CUdeviceptr base, size_t size, bool is_reserved) {
    for (Range *range = ranges; range; range = range->next)
        if ((range->kind == RESERVED) == is_reserved && base < range->base + range->size &&
            range->base < base + size)
            return range;
    return NULL;
}

Range *range_at(CUdeviceptr address) { return find(address, 1, false); }

Range *range_reserved_at(CUdeviceptr address) { return find(address, 1, true); }

bool range_is_unused(CUdeviceptr base, size_t size) { return find(base, size, false) == NULL; }

Range *range_opened(const CUipcMemHandle *handle, CUcontext context) {
    for (Range *range = ranges; range; range = range->next)
        if (range->kind == OPENED && range->context == context &&
            memcmp(&range->handle, handle, sizeof *handle) == 0)
            return range;
    return NULL;
}

/* Only in virtual memory may the bytes lie across several ranges. */
bool can_access(int gpu, CUdeviceptr address, size_t size) {
    Range *range = range_at(address);
    if (range == NULL || !(range->access & 1u << gpu)) return false;
    size_t rest = range->base + range->size - address;
    return size <= rest || (range->kind == MAPPED && can_access(gpu, address + rest, size - rest));
}

/* Where the host finds the bytes at an address. Lowers `size` to what is contiguous there. */
char *bytes_at(CUdeviceptr address, size_t *size) {
    Range *range = range_at(address);
    if (range == NULL || range->physical == NULL) return (char *)address;
    size_t offset = address - range->base;
    if (*size > range->size - offset) *size = range->size - offset;
    return range->physical->bytes + offset;
}
