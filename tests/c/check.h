/* Assertions that end the program with the line and Skiff's last error. */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <skiff.h>

/* In seconds, for something that should happen promptly. */
#define TIMEOUT 20

#define EXPECT(expression, expected)                                                        \
    do {                                                                                    \
        long long actual_ = (expression), expected_ = (expected);                           \
        if (actual_ != expected_) {                                                         \
            fprintf(stderr, "%s:%d: %s gave %lld, not %lld (last error: %s)\n", __FILE__,   \
                    __LINE__, #expression, actual_, expected_, skiff_last_error());         \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

#define OK(call) EXPECT(call, 0)
#define CHECK(condition) EXPECT(!!(condition), 1)

#define EVENTUALLY(condition)                        \
    for (int tries_ = 0; !(condition); tries_++) {   \
        CHECK(tries_ < 1000 * TIMEOUT);             \
        usleep(1000);                                \
    }

static inline int has_no_leaks(void) {
    skiff_resources live = SKIFF_INIT(skiff_resources);
    OK(skiff_live_resources(&live));
    return !(live.listeners || live.endpoints || live.connections || live.windows ||
             live.remote_windows || live.requests || live.allocations ||
             live.device_allocations || live.kernels || live.chains);
}

#endif
