/* Calls the functions of `skiff serve --service MODULE`. The conventions are skiff.h's.
 * Everything here is a plain type or a handle, for binding from another language. */
#ifndef SKIFF_SERVICE_H
#define SKIFF_SERVICE_H

#include "skiff.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SKIFF_MAX_VALUES = 64, SKIFF_MAX_VALUE_DIMS = 8 };

typedef struct skiff_service skiff_service;
typedef struct skiff_reply skiff_reply;

enum skiff_value_kind {
    SKIFF_NONE,
    SKIFF_BOOLEAN, /* in `integer` */
    SKIFF_INTEGER,
    SKIFF_REAL,
    SKIFF_TEXT, /* UTF-8. A result's is followed by a NUL */
    SKIFF_BLOB,
    SKIFF_ARRAY,  /* in C order */
    SKIFF_DEFAULT /* an argument that takes the parameter's default, as those left off do */
};

/* An array's elements are one of these, or a skiff_type from SKIFF_INT8 to SKIFF_FLOAT16. */
enum { SKIFF_BOOL8 = 32, SKIFF_COMPLEX64, SKIFF_COMPLEX128 };

/* Its layout is fixed. Fields that its kind does not use are ignored. */
typedef struct skiff_value {
    uint32_t kind;
    uint16_t type, ndim;
    int64_t integer;
    double real;
    const void *data;
    uint64_t length; /* in bytes; an array argument's comes from its shape */
    uint64_t shape[SKIFF_MAX_VALUE_DIMS];
    /* An argument's data is copied, unless this is set. Then leave it alone until this is called:
     * once, from any thread, even if posting fails. It must not block or call Skiff. */
    void (*release)(void *context);
    void *context;
} skiff_value;

typedef struct skiff_times {
    double transfer, queue, compute; /* seconds */
} skiff_times;

/* skiff_connect's errors, and ENOTSUP if that is no daemon. `settings` may be NULL. */
int skiff_service_connect(const char *address, const skiff_settings *settings, double timeout,
                          skiff_service **service);
/* Calls that have not been answered fail with EBADF. Their replies must still be freed. */
void skiff_service_close(skiff_service *service);

/* Starts a call, and never waits. The timeout is its deadline. Calls run in the order posted. */
int skiff_service_post(skiff_service *service, const char *function, const skiff_value *arguments,
                       uint32_t count, double timeout, skiff_reply **reply);
/* Posts and waits. Returns the count of results. After a failure `reply` is NULL. */
int skiff_service_call(skiff_service *service, const char *function, const skiff_value *arguments,
                       uint32_t count, double timeout, skiff_reply **reply);

/* For a real-time loop: starts a call in place of any offered earlier that has not started. */
int skiff_service_offer(skiff_service *service, const char *function, const skiff_value *arguments,
                        uint32_t count, double timeout);
/* Gives 1 and the latest offered call to have ended since this was last asked, or else 0 and NULL.
 * It never waits. */
int skiff_service_newest(skiff_service *service, const char *function, skiff_reply **reply);

/* Returns the count of results: a tuple's length, or else 1. It waits through signals.
 *   EINPROGRESS  this timeout ran out, and the call goes on    ETIMEDOUT  its deadline has passed
 *   EREMOTEIO    the function raised; the text says what       ENOENT     no such function
 *   EINVAL       the arguments do not suit the function        and skiff.h's for a lost peer */
int skiff_reply_wait(skiff_reply *reply, double timeout);
/* Of a call that has succeeded; ENOENT past the end. Its data lasts until the reply is freed. */
int skiff_reply_value(const skiff_reply *reply, uint32_t index, skiff_value *value);
/* Zeros until the daemon has answered. */
void skiff_reply_times(const skiff_reply *reply, skiff_times *times);
/* Gives the call up, if need be. One that has started still runs to its end. */
void skiff_reply_free(skiff_reply *reply);

#ifdef __cplusplus
}
#endif
#endif
