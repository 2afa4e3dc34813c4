/* A triggered chain at the owner computes on what arrives, and forwards it to a third party. */
#include "computing.h"

enum { COUNT = 1000, TIMES = 3 };

static float numbers[COUNT], at_third[COUNT], at_client[COUNT];

static void owner(skiff_endpoint *peer) { (void)peer; }

static skiff_chain *forwarding_chain(skiff_endpoint *peer, uint64_t inbox, skiff_endpoint *third,
                                     uint64_t target) {
    skiff_kernel *doubles = portable_kernel("float* x", "x[i] *= 2;");
    skiff_chain *chain;
    OK(skiff_chain_new(peer, &chain));
    OK(skiff_chain_add_wait(chain, 0, inbox));
    OK(skiff_chain_add(chain, TRANSFER(.kind = SKIFF_LAUNCH,
                                       .call = CALL(.kernel = doubles, .count = {COUNT},
                                                    ARGUMENTS({.offset = inbox})))));
    skiff_kernel_free(doubles);
    OK(skiff_chain_add_forward(chain, &SKIFF_INIT(skiff_forward, .third = third, .offset = inbox),
                               TRANSFER(.kind = SKIFF_WRITE, FLOATS(COUNT), .offset = target,
                                        .op = SKIFF_SUM, .flags = SKIFF_NOTIFY)));
    return chain;
}

static void feed(skiff_endpoint *peer, uint64_t inbox, skiff_window *window, const float *sums) {
    for (int run = 1; run <= TIMES; run++) {
        OK(RUN(peer, .kind = SKIFF_WRITE, FLOATS(COUNT), .offset = inbox, .local = numbers,
               .flags = SKIFF_NOTIFY));
        OK(skiff_window_wait(window, TIMEOUT));
        CHECK(is_linear(sums, COUNT, 2 * run, 0));
    }
}

#define SUMS(array) \
    &SKIFF_INIT(skiff_window_spec, .memory = array, .length = sizeof array, .access = READ_WRITE)

static void to_a_third_party(skiff_endpoint *peer, uint64_t inbox) {
    skiff_listener *listener;
    skiff_endpoint *third;
    skiff_window *window;
    skiff_remote_info info = {.size = sizeof info};
    OK(skiff_listen("127.0.0.1:0", NULL, &listener));
    OK(skiff_listener_register(listener, SUMS(at_third), &window));
    OK(skiff_connect(skiff_listener_address(listener), NULL, TIMEOUT, &third));
    OK(skiff_remote_await(third, skiff_window_offset(window), TIMEOUT, &info));
    skiff_chain *chain = forwarding_chain(peer, inbox, third, info.offset);
    OK(RUN(peer, .kind = SKIFF_LEAVE, .chain = chain, .operand.u64 = TIMES));
    EXPECT(skiff_chain_wait(chain, 1, 0), -ETIMEDOUT);
    feed(peer, inbox, window, at_third);
    EXPECT(skiff_chain_wait(chain, UINT64_MAX, TIMEOUT), TIMES);
    skiff_chain_free(chain);
    OK(skiff_close(third));
    OK(skiff_window_close(window));
    skiff_listener_close(listener);
}

static void to_the_client(skiff_endpoint *peer, uint64_t inbox) {
    skiff_window *window;
    OK(skiff_register(peer, SUMS(at_client), &window));
    skiff_chain *chain = forwarding_chain(peer, inbox, NULL, skiff_window_offset(window));
    OK(RUN(peer, .kind = SKIFF_LEAVE, .chain = chain));
    feed(peer, inbox, window, at_client);
    EXPECT(skiff_chain_wait(chain, TIMES, TIMEOUT), TIMES);
    OK(skiff_chain_recall(chain));
    EXPECT(skiff_chain_wait(chain, UINT64_MAX, TIMEOUT), TIMES);
    skiff_chain_free(chain);
    OK(skiff_window_close(window));
}

static void client(skiff_endpoint *peer) {
    uint64_t inbox = allocate_floats(peer, COUNT, NULL);
    fill_with_indexes(numbers, COUNT);
    to_a_third_party(peer, inbox);
    to_the_client(peer, inbox);
}
