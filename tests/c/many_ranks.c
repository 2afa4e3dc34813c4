/* Usage: many_ranks RANKS DESCRIPTORS ADDRESS BYTES
 * Forms a group under that soft and hard limit. Runs each collective, small and large. */
#include "check.h"

#include <signal.h>
#include <skiff_group.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static void collectives(skiff_group *group, int part) {
    int rank = skiff_group_rank(group), ranks = skiff_group_size(group), count = part * ranks;
    int32_t *values = calloc(count, sizeof *values);
    for (int i = 0; i < count; i++) values[i] = rank;
    OK(skiff_allreduce(group, values, 4 * count, SKIFF_INT32, SKIFF_SUM));
    for (int i = 0; i < count; i++) EXPECT(values[i], ranks * (ranks - 1) / 2);
    for (int i = 0; i < part; i++) values[rank * part + i] = rank;
    OK(skiff_allgather(group, values, 4 * count));
    for (int i = 0; i < count; i++) EXPECT(values[i], i / part);
    for (int root = 0; root < ranks; root += (ranks + 2) / 3) {
        values[count - 1] = rank;
        OK(skiff_broadcast(group, values, 4 * count, root));
        EXPECT(values[count - 1], root);
    }
    free(values);
}

int main(int count, char **arguments) {
    CHECK(count == 5);
    int ranks = atoi(arguments[1]), status;
    pid_t parent = getpid();
    rlim_t limit = atoi(arguments[2]);
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}));
    for (int rank = 0; rank < ranks; rank++) {
        if (fork()) continue;
        skiff_group *group;
        OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        EXPECT(getppid(), parent);
        OK(skiff_group_join(&SKIFF_INIT(skiff_group_spec, .rank = rank, .ranks = ranks,
                                        .address = arguments[3]),
                            5 * TIMEOUT, &group));
        collectives(group, 1);
        collectives(group, atoi(arguments[4]) / 4 / ranks);
        skiff_group_close(group);
        return 0;
    }
    while (wait(&status) > 0) OK(status);
    return 0;
}
