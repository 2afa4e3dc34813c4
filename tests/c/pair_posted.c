/* Posted transfers: the queue's depth, cookies, the descriptor, and requests. */
#include "pair.h"

enum { DEPTH = 8 }; /* queue_depth, as the test sets it */

static int64_t one = 1;
#define ADD_ONE \
    .kind = SKIFF_WRITE, .op = SKIFF_SUM, .type = SKIFF_INT64, .local = &one, .length = sizeof one

static void owner(skiff_endpoint *peer) {
    register_window(peer, 0, 8, READ_WRITE);
    announce_windows(peer);
    barrier();
    OK(skiff_send(peer, "ping", 4, TIMEOUT));
}

static int64_t counter(skiff_endpoint *peer) {
    int64_t value;
    OK(skiff_read(peer, 0, &value, sizeof value));
    return value;
}

/* Takes one completion at a time, so the descriptor must stay readable for the rest. */
static void collect(skiff_endpoint *peer, int *cookies) {
    skiff_completion completion;
    for (int i = 0; i < DEPTH; i++) {
        CHECK(readable(skiff_descriptor(peer), TIMEOUT));
        CHECK(skiff_state(peer) & SKIFF_CAN_POLL);
        EXPECT(skiff_poll(peer, &completion, 1, 0), 1);
        EXPECT(completion.result, 8);
        ++*(int *)completion.cookie;
    }
    for (int i = 0; i < DEPTH; i++) EXPECT(cookies[i], 1);
    CHECK(!readable(skiff_descriptor(peer), 0));
    EXPECT(skiff_poll(peer, &completion, 1, 0.01), 0);
}

static void unfinished_posts_fill_the_queue(skiff_endpoint *peer) {
    int cookies[DEPTH] = {0};
    freeze_owner();
    for (int i = 0; i < DEPTH; i++) OK(POST(peer, ADD_ONE, .cookie = &cookies[i]));
    EXPECT(POST(peer, ADD_ONE), -EAGAIN);
    OK(POST(peer, ADD_ONE, .flags = SKIFF_UNBOUNDED | SKIFF_SILENT));
    CHECK(!readable(skiff_descriptor(peer), 0));
    thaw_owner();
    collect(peer, cookies);
    EXPECT(counter(peer), DEPTH + 1);
}

static void unpolled_posts_fill_the_queue(skiff_endpoint *peer) {
    int cookies[DEPTH] = {0};
    int64_t values[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        OK(POST(peer, .kind = SKIFF_READ, .local = &values[i], .length = 8, .cookie = &cookies[i]));
    OK(skiff_fence(peer));
    EXPECT(POST(peer, ADD_ONE), -EAGAIN);
    collect(peer, cookies);
    for (int i = 0; i < DEPTH; i++) EXPECT(values[i], DEPTH + 1);
}

static void requests(skiff_endpoint *peer) {
    skiff_request *sum, *read;
    int64_t untouched = -1;
    freeze_owner();
    OK(skiff_post(peer, TRANSFER(ADD_ONE), &sum));
    OK(skiff_post(peer, TRANSFER(.kind = SKIFF_READ, .local = &untouched, .length = 8), &read));
    CHECK(!skiff_request_done(sum));
    EXPECT(skiff_request_wait(sum, 0.01), -ETIMEDOUT);
    EXPECT(skiff_request_cancel(read), -ECANCELED);
    thaw_owner();
    OK(skiff_request_wait(sum, TIMEOUT));
    CHECK(skiff_request_done(sum) && skiff_request_done(read));
    EXPECT(counter(peer), DEPTH + 2);
    EXPECT(untouched, -1);
    skiff_request_free(sum);
    skiff_request_free(read);
}

/* Writes are coalesced only on a socket, but the last value must win on every transport. */
static void coalesced_writes(skiff_endpoint *peer) {
    skiff_request *requests[DEPTH] = {0};
    int64_t values[DEPTH];
    int posted = 0;
    freeze_owner();
    for (int i = 0; i < DEPTH; i++) {
        values[i] = 100 + i;
        skiff_transfer *write = TRANSFER(.kind = SKIFF_WRITE, .local = &values[i], .length = 8);
        if (skiff_try_join(posted ? requests[posted - 1] : NULL, write) == -EAGAIN)
            OK(skiff_post(peer, write, &requests[posted++]));
    }
    skiff_request *last = requests[posted - 1];
    EXPECT(skiff_try_join(last, NULL), -EAGAIN);
    EXPECT(skiff_try_join(last, TRANSFER(ADD_ONE)), -EAGAIN);
    EXPECT(skiff_try_join(last, TRANSFER(.kind = SKIFF_READ, .local = &one, .length = 8)), -EAGAIN);
    EXPECT(skiff_try_join(last, TRANSFER(.kind = SKIFF_WRITE, .local = values, .length = 9)),
           -EAGAIN);
    thaw_owner();
    for (int i = 0; i < posted; i++) {
        OK(skiff_request_wait(requests[i], TIMEOUT));
        skiff_request_free(requests[i]);
    }
    EXPECT(counter(peer), 100 + DEPTH - 1);
}

static void posted_receive(skiff_endpoint *peer) {
    char text[8] = "";
    skiff_completion completion;
    OK(POST(peer, .kind = SKIFF_RECV, .local = text, .length = sizeof text, .cookie = text));
    barrier();
    EXPECT(skiff_poll(peer, &completion, 1, TIMEOUT), 1);
    CHECK(completion.cookie == text && completion.result == 4 && strcmp(text, "ping") == 0);
}

static void client(skiff_endpoint *peer) {
    barrier();
    unfinished_posts_fill_the_queue(peer);
    unpolled_posts_fill_the_queue(peer);
    requests(peer);
    coalesced_writes(peer);
    posted_receive(peer);
}
