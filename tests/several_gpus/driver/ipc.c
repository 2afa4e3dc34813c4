/* CUDA IPC. A handle names the owner's descriptor, which the importer opens through /proc. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

typedef union {
    CUipcMemHandle handle;
    struct {
        pid_t owner;
        int descriptor;
        ino_t inode; /* since the owner reuses descriptors */
    };
} Handle;

/* A test sets the first to delay cuIpcCloseMemHandle, and reads the second to see it begin. */
atomic_int closes_are_held, closes_begun;

static ino_t inode_of(int descriptor) {
    struct stat file;
    return fstat(descriptor, &file) == 0 ? file.st_ino : 0;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr memory) {
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    Range *range = range_at(memory);
    REQUIRE(range && range->kind == ALLOCATED && range->base == memory, INVALID_VALUE);
    REQUIRE(range->context == current_context(), INVALID_CONTEXT);
    Handle handle;
    memset(&handle, 0, sizeof handle);
    handle.owner = getpid();
    handle.descriptor = range->descriptor;
    handle.inode = inode_of(range->descriptor);
    *out = handle.handle;
    return CUDA_SUCCESS;
}

static Range *open_range(const Handle *handle) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->owner, handle->descriptor);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (inode_of(descriptor) != handle->inode) {
        close(descriptor);
        return NULL;
    }
    Range *range = range_add(OPENED, 0, 0, descriptor);
    range->size = range->physical->size;
    range->base = addresses_reserve(range->size, 256);
    range->handle = handle->handle;
    return range;
}

/* The owner's GPU need not be visible. */
CUresult cuIpcOpenMemHandle(CUdeviceptr *memory, CUipcMemHandle given, unsigned flags) {
    LOCK_UNTIL_RETURN();
    Handle handle = {given};
    REQUIRE_CONTEXT();
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
    REQUIRE(handle.owner != getpid(), INVALID_CONTEXT);
    Range *range = range_opened(&given, current_context()) ?: open_range(&handle);
    REQUIRE(range != NULL, INVALID_HANDLE);
    bool has_peer_access = can_reach(current_context()->gpu, range->physical->gpu);
    if (!has_peer_access) range_remove(range);
    REQUIRE(has_peer_access, PEER_ACCESS_UNSUPPORTED);
    range->opens++;
    range->physical->importers++;
    *memory = range->base;
    return RECORD("\"base\": %llu, \"flags\": %u, \"memory_on\": %d", *memory, flags,
                  range->physical->gpu);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr memory) {
    closes_begun++;
    while (closes_are_held) usleep(1000);
    REQUIRE_CONTEXT();
    REQUIRE_NO_WAITING_STREAM();
    LOCK_UNTIL_RETURN();
    Range *range = range_at(memory);
    REQUIRE(range && range->kind == OPENED && range->base == memory, INVALID_VALUE);
    REQUIRE(range->context == current_context(), INVALID_CONTEXT);
    range->physical->importers--;
    if (--range->opens == 0) range_remove(range);
    return RECORD("\"base\": %llu", memory);
}
