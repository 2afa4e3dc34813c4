/* Runs two functions on a card through offload.h, and checks their results. */
#include <errno.h>
#include <stdio.h>

#include "number.h"
#include "offload.h"

enum { COUNT = 1000000 };

static double x[COUNT], y[COUNT];

static int64_t check(int64_t result, const char *what) {
    if (result < 0) err(1, "%s", what);
    return result;
}

static offload_buffer copy_to_card(offload_card *card, const void *data, size_t size) {
    offload_buffer buffer = check(offload_allocate(card, size), "offload_allocate");
    check(offload_upload(card, buffer, data, size), "offload_upload");
    return buffer;
}

static int run(offload_card *card, const char *function, offload_buffer input,
               offload_buffer output, double scalar) {
    check(offload_start(card, function, (offload_buffer[]){input, output}, 2, scalar), function);
    /* The host is free to do other work here. */
    return offload_wait(card);
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: %s NODE PORT", argv[0]);
    offload_card *card = offload_open(parse_number(argv[1]), parse_number(argv[2]));
    if (!card) err(1, "no card at node %s, port %s", argv[1], argv[2]);

    for (int index = 0; index < COUNT; index++) x[index] = index, y[index] = 1;
    offload_buffer card_x = copy_to_card(card, x, sizeof x);
    offload_buffer card_y = copy_to_card(card, y, sizeof y);
    check(run(card, "axpy", card_x, card_y, 2), "axpy");
    check(offload_download(card, y, card_y, sizeof y), "offload_download");
    for (int index = 0; index < COUNT; index++)
        if (y[index] != 2.0 * index + 1) errx(1, "axpy: element %d is %g", index, y[index]);
    printf("axpy: %d elements are correct\n", COUNT);

    /* y is still on the card. The first n odd numbers add up to n squared. */
    double total;
    offload_buffer card_total = check(offload_allocate(card, sizeof total), "offload_allocate");
    check(run(card, "sum", card_y, card_total, 0), "sum");
    check(offload_download(card, &total, card_total, sizeof total), "offload_download");
    if (total != (double)COUNT * COUNT) errx(1, "sum: %.0f is wrong", total);
    printf("sum: %.0f is correct\n", total);

    if (run(card, "fft", card_x, card_y, 0) == 0 || errno != ENOENT) errx(1, "fft was not refused");
    puts("fft: the card has no such function");

    check(offload_free(card, card_x), "offload_free");
    offload_close(card);
    return 0;
}
