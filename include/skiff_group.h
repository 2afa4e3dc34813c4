/* Collective operations among the processes of a job. The conventions of skiff.h apply. */
#ifndef SKIFF_GROUP_H
#define SKIFF_GROUP_H

#include "skiff.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SKIFF_MAX_RANKS = 1 << 16 };

typedef struct skiff_group skiff_group;

/* Callbacks for any key-value store that all ranks share, through which they find rank 0. Only the
 * thread that is in skiff_group_join calls them. Values are strings of less than 1 KiB. Both return
 * 0, or a negative errno value that makes skiff_group_join fail. */
typedef struct skiff_store {
    uint32_t size;
    /* Sets a key, and replaces any earlier value. */
    int (*set)(void *context, const char *key, const char *value);
    /* Stores a key's value and a final NUL in `value`, which has `room` bytes. It must not wait for
     * a key that has not been set, but return -ENOENT. */
    int (*get)(void *context, const char *key, char *value, size_t room);
    void *context;
} skiff_store;

typedef struct skiff_group_spec {
    uint32_t size;
    /* This process's rank, and the number of ranks. If `ranks` is 0, both come from the launcher:
     * mpirun, srun or torchrun. */
    uint32_t rank, ranks;
    /* Where rank 0 listens, and the others connect. With a launcher or a store it may be NULL. */
    const char *address;
    const skiff_settings *settings; /* copied by the call; NULL uses skiff_settings_load's */
    /* Optional. A waiting thread calls it five times a second, and after each signal. If it returns
     * non-zero, the wait fails with EINTR. Without it, signals do not interrupt a wait. */
    int (*interrupted)(void *context);
    void *context;
    /* Optional. Rank 0 publishes its address here, so `address` may have port 0. Groups that form
     * at the same time need separate stores. If `ranks` is 0, the store is not used when there is
     * an address, or when the job is on one host and can write to group_folder. */
    const skiff_store *store;
} skiff_group_spec;

/* Joins a group, and returns when every rank has joined. Under a launcher, `spec` may be NULL.
 *   EINVAL      There is no launcher, or the ranks disagree about their numbers.
 *   ETIMEDOUT   A rank is missing, and the error text names it.
 *   EADDRINUSE  Another job has the same name or address. */
int skiff_group_join(const skiff_group_spec *spec, double timeout, skiff_group **group);
uint32_t skiff_group_rank(const skiff_group *group);
uint32_t skiff_group_size(const skiff_group *group);
/* Gets an endpoint to another rank, for the program's own transfers and messages. Each pair of
 * ranks has one such connection, which opens when either first asks for it. The group owns the
 * endpoint, so do not close it. */
int skiff_group_peer(skiff_group *group, uint32_t rank, double timeout, skiff_endpoint **peer);
/* Sums the counters of the connections that collectives have opened, and returns their number. */
int skiff_group_stats(skiff_group *group, skiff_counters *counters);
/* Waits until everything that this rank has sent has arrived, and then leaves the group. The other
 * ranks complete the collectives that this one has completed, and their later ones fail. */
void skiff_group_shutdown(skiff_group *group);
void skiff_group_close(skiff_group *group);

enum skiff_collective_kind {
    SKIFF_BARRIER = 1,
    SKIFF_BROADCAST, /* copies `data` from the rank `root` to all others */
    SKIFF_ALLGATHER, /* `data` has an equal part for each rank; fill in your own before the call */
    SKIFF_ALLREDUCE  /* reduces elements of `type` by `op`; all ranks get bit-identical results */
};

typedef struct skiff_collective {
    uint32_t size;
    uint32_t kind;     /* a skiff_collective_kind */
    uint16_t op, type; /* a skiff_op and a skiff_type */
    uint32_t root;
    void *data; /* both the input and the result */
    uint64_t length;
    const skiff_place *place; /* NULL for host memory; it may differ between ranks */
    /* These three are optional, and serve only to check that the ranks agree. */
    uint32_t ndim;
    const uint64_t *shape;
    const char *dtype; /* for elements that have no skiff_type */
} skiff_collective;

/* Runs a collective. Every rank must make the same calls in the same order.
 *   EBUSY       Another collective is running on this group.
 *   EINVAL      The call is malformed, or the ranks disagree about it. `data` is unchanged, and the
 *               group remains usable.
 *   ECONNRESET  A rank has died, stopped responding, left the group or abandoned the call. The
 *               error text names it.
 * After any error but EBUSY and EINVAL, `data` is undefined and later calls fail on all ranks. */
int skiff_group_run(skiff_group *group, const skiff_collective *collective, double timeout);

/* Short forms of skiff_group_run, for host memory and without a timeout. Lengths are in bytes. */
int skiff_barrier(skiff_group *group);
int skiff_broadcast(skiff_group *group, void *data, uint64_t length, uint32_t root);
int skiff_allgather(skiff_group *group, void *data, uint64_t length);
int skiff_allreduce(skiff_group *group, void *data, uint64_t length, unsigned type, unsigned op);

#ifdef __cplusplus
}
#endif
#endif
