/* A C client of served.py. The loop returns its nanoseconds, or a negative errno value. */
#include <skiff_service.h>
#include <string.h>

#include "clock.h"

static skiff_service *service;

long connect_to(const char *address)
{
    return skiff_service_connect(address, NULL, 60, &service);
}

long call_loop(const float *given, long given_size, float *got, long got_size, long count)
{
    const skiff_value arguments[] = {
        {.kind = SKIFF_ARRAY, .type = SKIFF_FLOAT32, .ndim = 1, .data = given,
         .shape = {given_size / sizeof(float)}},
        {.kind = SKIFF_INTEGER, .integer = got_size / sizeof(float)},
    };
    long start = nanoseconds();
    while (count--) {
        skiff_reply *reply;
        skiff_value value;
        int result = skiff_service_call(service, "backwards", arguments, 2, SKIFF_FOREVER, &reply);
        if (result < 0)
            return result;
        if (skiff_reply_value(reply, 0, &value) == 0 && (long)value.length == got_size)
            memcpy(got, value.data, got_size);
        skiff_reply_free(reply);
    }
    return nanoseconds() - start;
}
