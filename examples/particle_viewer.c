/* A 60 Hz loop that never waits for its simulation, which is particles.py at a daemon.
 *
 *     cc particle_viewer.c $(pkg-config --cflags --libs skiff) -o particle_viewer
 *     ./particle_viewer HOST:PORT [FRAMES]
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <skiff_service.h>

enum { PARTICLES = 10000, RATE = 60, SECOND = 1000000000 };

static int check(int result) {
    if (result < 0) {
        fprintf(stderr, "particle_viewer: %s\n", skiff_last_error());
        exit(1);
    }
    return result;
}

/* A real program would render the particles here. */
static void draw(skiff_reply *reply) {
    skiff_value time, positions;
    skiff_times spent;
    check(skiff_reply_wait(reply, 0));
    check(skiff_reply_value(reply, 0, &time));
    check(skiff_reply_value(reply, 1, &positions));
    skiff_reply_times(reply, &spent);
    const float (*points)[2] = positions.data;
    printf("%.3f s: %d particles, the first at (%.3f, %.3f);"
           " transfer %.2f ms, queue %.2f ms, compute %.2f ms\n",
           time.real, (int)positions.shape[0], points[0][0], points[0][1], 1e3 * spent.transfer,
           1e3 * spent.queue, 1e3 * spent.compute);
}

static void await_next_frame(struct timespec *due) {
    due->tv_nsec += SECOND / RATE;
    due->tv_sec += due->tv_nsec / SECOND;
    due->tv_nsec %= SECOND;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, due, NULL);
}

int main(int argc, char **argv) {
    skiff_service *service;
    skiff_reply *reply;
    struct timespec due;
    if (argc < 2) {
        fputs("usage: particle_viewer HOST:PORT [FRAMES]\n", stderr);
        return 2;
    }
    int frames = argc > 2 ? atoi(argv[2]) : 2 * RATE, drawn = 0;
    check(skiff_service_connect(argv[1], NULL, 30, &service));
    skiff_value count = {.kind = SKIFF_INTEGER, .integer = PARTICLES};
    check(skiff_service_call(service, "scatter", &count, 1, 30, &reply));
    skiff_reply_free(reply);

    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int frame = 1; drawn < frames; frame++) {
        float sun[2] = {(float)frame / (10 * RATE), 0};
        skiff_value arguments[] = {
            {.kind = SKIFF_REAL, .real = (double)frame / RATE},
            {.kind = SKIFF_ARRAY, .type = SKIFF_FLOAT32, .ndim = 1, .shape = {2}, .data = sun},
        };
        check(skiff_service_offer(service, "advance", arguments, 2, 30));
        await_next_frame(&due);
        if (check(skiff_service_newest(service, "advance", &reply))) {
            draw(reply);
            skiff_reply_free(reply);
            drawn++;
        }
    }
    skiff_service_close(service);
    return 0;
}
