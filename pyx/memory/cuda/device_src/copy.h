/* Copies pieces of memory, and tells the host that a stream has reached an enqueued call.
 * copy_kernel.pxd declares the same structs, and explains their fields. */
typedef unsigned long long u64;
struct Piece { char *target; const char *source; u64 length; };
struct HostWords { unsigned released, copying, revoked, unused; };
struct DeviceWords { unsigned started, ended, verdict, unused; };
struct Launch {
    Piece whole;
    const Piece *pieces;
    u64 count, piece_size;
    volatile HostWords *host;
    DeviceWords *device;
    volatile unsigned *ring;
    const volatile unsigned *handled;
    unsigned *ring_position;
    unsigned ring_size, entry, released, holds_stream;
};

enum { COPY = 1, SKIP = 2, IN_FLIGHT = 4 };
#define WAS_REVOKED 0x80000000u

template <class Unit> __device__ void copy_units(Piece piece) {
    Unit *to = (Unit *)piece.target;
    const Unit *from = (const Unit *)piece.source;
    unsigned count = piece.length / sizeof(Unit), at = threadIdx.x, step = blockDim.x;
    for (; from && at + (IN_FLIGHT - 1) * step < count; at += IN_FLIGHT * step) {
        Unit loaded[IN_FLIGHT];
        for (int k = 0; k < IN_FLIGHT; k++) loaded[k] = from[at + k * step];
        for (int k = 0; k < IN_FLIGHT; k++) to[at + k * step] = loaded[k];
    }
    for (; at < count; at += step) to[at] = from ? from[at] : Unit{};
    at = count * sizeof(Unit) + threadIdx.x;
    if (at < piece.length) piece.target[at] = from ? piece.source[at] : 0;
}

__device__ Piece piece_at(const Launch &launch, u64 index) {
    if (launch.pieces) return launch.pieces[index];
    u64 start = index * launch.piece_size;
    const Piece &whole = launch.whole;
    return {whole.target + start, whole.source ? whole.source + start : nullptr,
            min(whole.length - start, launch.piece_size)};
}

/* The first group decides for all. The host sets `revoked` and then reads `copying`, so one of the
 * two sides sees the other's word. */
__device__ unsigned decide(const Launch &launch, unsigned *handled) {
    volatile unsigned *verdict = &launch.device->verdict;
    if (gridDim.x > 1 && atomicAdd(&launch.device->started, 1) > 0) {
        while (!*verdict) {}
        return *verdict;
    }
    launch.host->copying = 1;
    __threadfence_system();
    *handled = *launch.handled; /* now, so that the two loads cross the bus together */
    unsigned decided = launch.host->revoked ? SKIP : COPY;
    if (gridDim.x > 1) *verdict = decided;
    return decided;
}

/* The last group to end adds the call to the ring. */
__device__ void report(const Launch &launch, unsigned verdict, unsigned handled) {
    if (gridDim.x > 1) {
        __threadfence();
        if (atomicAdd(&launch.device->ended, 1) < gridDim.x - 1) return;
        *launch.device = {};
    }
    unsigned position = atomicAdd(launch.ring_position, 1);
    if (launch.holds_stream) launch.host->released = launch.released;
    __threadfence_system();
    launch.host->copying = 0;
    while (position - handled >= launch.ring_size) handled = *launch.handled;
    launch.ring[position % launch.ring_size] = launch.entry | (verdict == SKIP ? WAS_REVOKED : 0);
}

extern "C" __global__ void skiff_copy(const Launch launch) {
    __shared__ unsigned verdict;
    __shared__ Piece piece;
    unsigned handled = 0;
    if (threadIdx.x == 0) verdict = launch.host && launch.count ? decide(launch, &handled) : COPY;
    __syncthreads();
    for (u64 index = blockIdx.x; index < launch.count && verdict == COPY; index += gridDim.x) {
        if (threadIdx.x == 0) piece = piece_at(launch, index);
        __syncthreads();
        u64 alignment = (u64)piece.target | (u64)piece.source;
        if (alignment % 16 == 0) copy_units<uint4>(piece);
        else if (alignment % 4 == 0) copy_units<unsigned>(piece);
        else copy_units<unsigned char>(piece);
        __syncthreads();
    }
    if (threadIdx.x == 0 && launch.host) report(launch, verdict, handled);
}
