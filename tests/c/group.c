/* Three ranks, of which the last dies at the end. The argument is rank 0's address. */
#include "check.h"

#include <skiff_group.h>
#include <sys/wait.h>

enum { RANKS = 3, MANY = 300000 };

static void collectives(skiff_group *group, int count) {
    static int32_t values[RANKS * MANY];
    int rank = skiff_group_rank(group);
    for (int i = 0; i < count; i++) values[i] = i + rank;
    OK(skiff_allreduce(group, values, 4 * count, SKIFF_INT32, SKIFF_SUM));
    for (int i = 0; i < count; i++) EXPECT(values[i], 3 * i + 3);
    for (int i = 0; i < count; i++) values[rank * count + i] = rank * count + i;
    OK(skiff_allgather(group, values, 4 * RANKS * count));
    for (int i = 0; i < RANKS * count; i++) EXPECT(values[i], i);
    values[count - 1] = -rank;
    OK(skiff_broadcast(group, values, 4 * count, 2));
    EXPECT(values[count - 1], -2);
}

static void bad_calls_leave_the_group_usable(skiff_group *group) {
    int32_t value = 7;
    skiff_endpoint *peer;
    EXPECT(skiff_allreduce(group, &value, 3, SKIFF_INT32, SKIFF_SUM), -EINVAL);
    EXPECT(skiff_allreduce(group, NULL, 4, SKIFF_INT32, SKIFF_SUM), -EINVAL);
    EXPECT(skiff_broadcast(group, &value, 4, RANKS), -EINVAL);
    EXPECT(skiff_allgather(group, &value, 4), -EINVAL);
    EXPECT(skiff_group_peer(group, skiff_group_rank(group), 0, &peer), -EINVAL);
    EXPECT(skiff_barrier(NULL), -EINVAL);
    unsigned op = skiff_group_rank(group) == 1 ? SKIFF_MAX : SKIFF_SUM;
    EXPECT(skiff_allreduce(group, &value, 4, SKIFF_INT32, op), -EINVAL);
    CHECK(value == 7 && strstr(skiff_last_error(), "rank 1 called allreduce by max"));
    OK(skiff_barrier(group));
}

static void run_rank(uint32_t rank, const char *address) {
    skiff_group *group;
    skiff_endpoint *next, *previous;
    uint32_t received;
    uint64_t length;
    OK(skiff_group_join(&SKIFF_INIT(skiff_group_spec, .rank = rank, .ranks = RANKS,
                                    .address = address),
                        TIMEOUT, &group));
    EXPECT(skiff_group_size(group), RANKS);
    collectives(group, 1);
    collectives(group, MANY);
    OK(skiff_group_peer(group, (rank + 1) % RANKS, TIMEOUT, &next));
    OK(skiff_group_peer(group, (rank + 2) % RANKS, TIMEOUT, &previous));
    OK(skiff_send(next, &rank, sizeof rank, TIMEOUT));
    OK(skiff_recv(previous, &received, sizeof received, TIMEOUT, &length));
    EXPECT(received, (rank + 2) % RANKS);
    bad_calls_leave_the_group_usable(group);
    if (rank == 2) {
        OK(skiff_recv(next, &received, sizeof received, TIMEOUT, &length));
        OK(skiff_recv(previous, &received, sizeof received, TIMEOUT, &length));
        _exit(0);
    }
    OK(skiff_send(rank ? next : previous, &rank, sizeof rank, TIMEOUT));
    EXPECT(skiff_barrier(group), -ECONNRESET);
    CHECK(strstr(skiff_last_error(), "rank 2 is lost"));
    skiff_group_close(group);
    EVENTUALLY(has_no_leaks());
    exit(0);
}

int main(int argc, char **argv) {
    int status;
    CHECK(argc == 2);
    for (int rank = 0; rank < RANKS; rank++)
        if (fork() == 0) run_rank(rank, argv[1]);
    while (wait(&status) > 0) OK(status);
    return 0;
}
