/* A stand-in for libcuda.so.1 with two GPUs, whose memory is shared memory. It appends a line of
 * JSON to the file TEST_CUDA_CALLS for each call that matters to a test, and for each that fails.
 * With TEST_CUDA_NO_PEER_ACCESS, neither GPU can reach the other's memory.
 *
 * A "GPU" is 0 or 1 in every process. A CUdevice is its ordinal under CUDA_VISIBLE_DEVICES. */
#pragma once
#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { GPUS = 2, NO_GPU = -1 };

struct CUctx_st {
    int gpu;
    bool is_retained;
};

/* The start of a memfd, which is the physical memory of one allocation. */
typedef struct {
    int gpu;
    int handle_types; /* from cuMemCreate */
    size_t size;
    atomic_int importers; /* by cuIpcOpenMemHandle */
    char bytes[];
} Physical;

typedef enum { PINNED, ALLOCATED, OPENED, RESERVED, MAPPED } Kind;

/* Addresses that this process's driver knows. The host can touch only those that are PINNED. */
typedef struct Range {
    struct Range *next;
    Kind kind;
    CUdeviceptr base;
    size_t size;
    unsigned long long buffer_id;
    CUcontext context; /* NULL for virtual memory */
    unsigned access;   /* a bit for each GPU */
    Physical *physical;
    int descriptor;
    CUipcMemHandle handle; /* if OPENED */
    int opens;
} Range;

/* calls.c */
CUresult record(const char *call, const char *format, ...) __attribute__((format(printf, 2, 3)));
CUresult refuse(const char *call, CUresult status, const char *rule);
int lock(void);
void unlock(int *unused);

#define LOCK_UNTIL_RETURN() __attribute__((cleanup(unlock), unused)) int locked = lock()
#define RECORD(...) record(__func__, __VA_ARGS__)
#define REQUIRE(rule, error) \
    do { \
        if (!(rule)) return refuse(__func__, CUDA_ERROR_##error, #rule); \
    } while (0)
#define REQUIRE_CONTEXT() REQUIRE(current_context() != NULL, INVALID_CONTEXT)

/* contexts.c */
CUcontext current_context(void);
int gpu_of(CUdevice device);
CUdevice device_of(int gpu);
bool can_reach(int gpu, int other);

/* ranges.c. The caller holds the lock. */
int physical_create(int gpu, size_t size, int handle_types);
Physical *physical_map(int descriptor);
void physical_unmap(Physical *physical);
CUdeviceptr addresses_reserve(size_t size, size_t alignment);
Range *range_add(Kind kind, CUdeviceptr base, size_t size, int descriptor);
void range_remove(Range *range);
Range *range_at(CUdeviceptr address);
Range *range_reserved_at(CUdeviceptr address);
Range *range_opened(const CUipcMemHandle *handle, CUcontext context);
bool range_is_unused(CUdeviceptr base, size_t size);
bool can_access(int gpu, CUdeviceptr address, size_t size);
