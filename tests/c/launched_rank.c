/* One rank under a launcher, which adds 1 to a sum and prints that. */
#include "check.h"

#include <skiff_group.h>

int main(void) {
    skiff_group *group;
    int64_t sum = 1;
    OK(skiff_group_join(NULL, 3 * TIMEOUT, &group));
    OK(skiff_allreduce(group, &sum, sizeof sum, SKIFF_INT64, SKIFF_SUM));
    printf("%d\n", (int)sum);
    skiff_group_close(group);
    return 0;
}
