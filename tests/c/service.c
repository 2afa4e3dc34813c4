/* Calls tests/services/functions.py at the daemon that the argument names. */
#include "check.h"

#include <skiff_service.h>
#include <stdatomic.h>

enum { MANY = 100000 };

static skiff_service *service;
static atomic_int released;

#define REAL(number) {.kind = SKIFF_REAL, .real = (number)}
#define INTEGER(number) {.kind = SKIFF_INTEGER, .integer = (number)}

static skiff_value result(const skiff_reply *reply, uint32_t index, uint32_t kind) {
    skiff_value value;
    OK(skiff_reply_value(reply, index, &value));
    EXPECT(value.kind, kind);
    return value;
}

static void release(void *unused) {
    (void)unused;
    released++;
}

static void arrays_and_tuples(uint64_t count) {
    static double x[MANY];
    skiff_reply *reply;
    skiff_value none;
    for (uint64_t i = 0; i < count; i++) x[i] = i;
    skiff_value copied = {.kind = SKIFF_ARRAY, .type = SKIFF_FLOAT64, .ndim = 1, .shape = {count},
                          .data = x};
    skiff_value pair[] = {copied, copied};
    pair[1].release = release;
    released = 0;
    EXPECT(skiff_service_call(service, "summary", pair, 2, TIMEOUT, &reply), 3);
    EXPECT(result(reply, 0, SKIFF_REAL).real, (count - 1) * count * (2 * count - 1) / 6);
    OK(strcmp(result(reply, 1, SKIFF_TEXT).data, "größe"));
    skiff_value sum = result(reply, 2, SKIFF_ARRAY);
    CHECK(sum.type == SKIFF_FLOAT64 && sum.ndim == 1 && sum.shape[0] == count);
    for (uint64_t i = 0; i < count; i++) EXPECT(((const double *)sum.data)[i], 2 * i);
    EXPECT(skiff_reply_value(reply, 3, &none), -ENOENT);
    skiff_reply_free(reply);
    EVENTUALLY(released == 1);
}

static void refused(const char *name, skiff_value argument, int code, const char *text) {
    skiff_reply *reply;
    EXPECT(skiff_service_call(service, name, &argument, 1, TIMEOUT, &reply), -code);
    CHECK(reply == NULL && strstr(skiff_last_error(), text));
}

static void errors(void) {
    refused("complain", (skiff_value){.kind = SKIFF_TEXT, .data = "%n", .length = 2}, EREMOTEIO,
            "KeyError: '%n'");
    refused("missing", (skiff_value)INTEGER(1), ENOENT, "no function 'missing'");
    refused("complain", (skiff_value)INTEGER(1), EINVAL, "must be str");
    refused("echo", (skiff_value){.kind = 99}, EINVAL, "kind 99");
    refused("echo", (skiff_value){.kind = SKIFF_BLOB, .length = 1}, EINVAL, "NULL");
    released = 0;
    refused("echo", (skiff_value){.kind = SKIFF_ARRAY, .release = release}, EINVAL, "element type");
    EXPECT(released, 1);
}

static void deadlines_and_offers(void) {
    skiff_reply *slow, *reply;
    skiff_times times;
    OK(skiff_service_post(service, "nap", (skiff_value[]){REAL(1.2)}, 1, TIMEOUT, &slow));
    EXPECT(skiff_service_call(service, "nap", (skiff_value[]){REAL(0), INTEGER(-1)}, 2, 0.05,
                              &reply), -ETIMEDOUT);
    for (int tag = 1; tag <= 20; tag++)
        OK(skiff_service_offer(service, "nap", (skiff_value[]){REAL(0), INTEGER(tag)}, 2, TIMEOUT));
    OK(skiff_service_newest(service, "nap", &reply));
    EXPECT(skiff_reply_wait(slow, 0), -EINPROGRESS);
    EVENTUALLY(skiff_service_newest(service, "nap", &reply));
    EXPECT(skiff_reply_wait(reply, 0), 1);
    EXPECT(result(reply, 0, SKIFF_INTEGER).integer, 20);
    skiff_reply_free(reply);
    EXPECT(skiff_reply_wait(slow, SKIFF_FOREVER), 1);
    skiff_reply_times(slow, &times);
    CHECK(times.compute >= 1.2);
    skiff_reply_free(slow);
    EXPECT(skiff_service_call(service, "started", NULL, 0, TIMEOUT, &reply), 1);
    EXPECT(result(reply, 0, SKIFF_ARRAY).shape[0], 2);
    skiff_reply_free(reply);
}

int main(int argc, char **argv) {
    skiff_reply *reply;
    CHECK(argc == 2);
    OK(skiff_service_connect(argv[1], NULL, TIMEOUT, &service));
    arrays_and_tuples(3);
    arrays_and_tuples(MANY);
    errors();
    deadlines_and_offers();
    OK(skiff_service_post(service, "nap", (skiff_value[]){REAL(5)}, 1, TIMEOUT, &reply));
    skiff_service_close(service);
    EXPECT(skiff_reply_wait(reply, 0), -EBADF);
    skiff_reply_free(reply);
    EVENTUALLY(has_no_leaks());
    return 0;
}
