/* Collectives among the processes of a job. The conventions are skiff.h's. */
#ifndef SKIFF_GROUP_H
#define SKIFF_GROUP_H

#include "skiff.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SKIFF_MAX_RANKS = 1 << 16 };

typedef struct skiff_group skiff_group;

/* Any key-value store that all ranks share. Only the thread in skiff_group_join calls it. A value
 * is text of under 1 KiB. Both calls return 0, or a negative errno value that ends the join. */
typedef struct skiff_store {
    uint32_t size;
    int (*set)(void *context, const char *key, const char *value); /* replaces any earlier one */
    /* Does not wait for the key: -ENOENT if it has not been set. Ends the value with a NUL. */
    int (*get)(void *context, const char *key, char *value, size_t room);
    void *context;
} skiff_store;

typedef struct skiff_group_spec {
    uint32_t size;
    /* With `ranks` 0 these two come from mpirun, srun or torchrun. */
    uint32_t rank, ranks;
    /* Where rank 0 listens, and the others find it. With a launcher or a store it may be NULL. */
    const char *address;
    const skiff_settings *settings; /* copied; NULL loads them */
    /* Optional. A thread that waits calls it five times a second, and after a signal. If it returns
     * non-zero the call gives EINTR. Without it, calls wait through signals. */
    int (*interrupted)(void *context);
    void *context;
    /* Optional: where rank 0 leaves its address, which may then have port 0. Groups that form at
     * the same time need a store each. With `ranks` 0 it is passed over if there is an address, or
     * if the job is on one host and can write to group_folder. */
    const skiff_store *store;
} skiff_group_spec;

/* Returns when every rank has joined. `spec` may be NULL, under a launcher. EINVAL: there is no
 * launcher, or the ranks disagree on their numbers. ETIMEDOUT names a rank that is missing.
 * EADDRINUSE: another job has the same name or address. */
int skiff_group_join(const skiff_group_spec *spec, double timeout, skiff_group **group);
uint32_t skiff_group_rank(const skiff_group *group);
uint32_t skiff_group_size(const skiff_group *group);
/* Our end of the one connection to that rank that is the program's own. It opens at either side's
 * first call, and belongs to the group: do not close it. */
int skiff_group_peer(skiff_group *group, uint32_t rank, double timeout, skiff_endpoint **peer);
/* The sums over the connections that collectives have opened. Returns how many those are. */
int skiff_group_stats(skiff_group *group, skiff_counters *counters);
/* Leaves, once what we have sent has arrived. Other ranks finish the collectives that we have
 * finished, and their later ones fail. */
void skiff_group_shutdown(skiff_group *group);
void skiff_group_close(skiff_group *group);

enum skiff_collective_kind {
    SKIFF_BARRIER = 1,
    SKIFF_BROADCAST, /* from `root` */
    SKIFF_ALLGATHER, /* `data` is one equal part for each rank, and ours is filled in */
    SKIFF_ALLREDUCE  /* by `op`, on elements of `type`. Every rank gets the same bits */
};

typedef struct skiff_collective {
    uint32_t size;
    uint32_t kind;
    uint16_t op, type;
    uint32_t root;
    void *data; /* changed in place */
    uint64_t length;
    const skiff_place *place; /* NULL for host memory. Ranks may differ in this */
    /* Optional, and used only to check that the ranks agree. */
    uint32_t ndim;
    const uint64_t *shape;
    const char *dtype; /* of elements that have no skiff_type */
} skiff_collective;

/* Every rank makes the same calls in the same order, one at a time (else EBUSY).
 *   EINVAL      the call is malformed, or the ranks disagree. `data` is unchanged, and the group
 *               goes on
 *   ECONNRESET  a rank has died, frozen, left or given up; the text names it
 * After any error but EINVAL and EBUSY, `data` is undefined and all ranks' later calls fail. */
int skiff_group_run(skiff_group *group, const skiff_collective *collective, double timeout);

/* Short forms, for host memory and without a timeout. Lengths are in bytes. */
int skiff_barrier(skiff_group *group);
int skiff_broadcast(skiff_group *group, void *data, uint64_t length, uint32_t root);
int skiff_allgather(skiff_group *group, void *data, uint64_t length);
int skiff_allreduce(skiff_group *group, void *data, uint64_t length, unsigned type, unsigned op);

#ifdef __cplusplus
}
#endif
#endif
