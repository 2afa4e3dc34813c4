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
    bool is_retained, is_primary;
    CUstream default_stream;
    atomic_int waits; /* calls of cuStreamWaitValue32 that its streams have yet to pass */
};

/* The structs of pyx/memory/cuda/device_src/copy.h. A piece with no source is filled. */
typedef struct {
    CUdeviceptr target, source;
    uint64_t length;
} Piece;

typedef struct {
    atomic_uint released, copying, revoked, unused;
} HostWords;

typedef struct {
    Piece whole;
    const Piece *pieces;
    uint64_t count, piece_size;
    HostWords *host;
    CUdeviceptr device;
    atomic_uint *ring, *handled;
    CUdeviceptr ring_position;
    unsigned ring_size, entry, released, holds_stream;
} Launch;

/* One item of work in a stream or a graph. */
typedef struct Step {
    struct Step *next;
    void (*run)(const struct Step *step); /* without the lock */
    Launch launch;
    atomic_uint *word;
    unsigned value; /* that the word must reach, or that a piece is filled with */
} Step;

struct CUstream_st {
    CUcontext context;
    CUgraph graph; /* that is capturing it */
    Step *steps;
    atomic_ulong submitted, finished;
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
/* For the calls with which a real driver blocks the context until its streams are idle. */
#define REQUIRE_NO_WAITING_STREAM() REQUIRE(waits_end_soon(current_context()), TIMEOUT)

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
char *bytes_at(CUdeviceptr address, size_t *size);

/* streams.c. The caller holds the lock for the first three. */
CUstream stream_of(CUstream handle);
void steps_append(Step **steps, Step step);
void submit(CUstream stream, Step step);
bool waits_end_soon(CUcontext context);

/* copies.c. The caller holds the lock. */
void move_piece(Piece piece, unsigned char filler);

/* graphs.c. The caller holds the lock. */
void graph_add(CUgraph graph, Step step);
