/* Fixed and automatic offsets, the peer's window table, and deregistration. */
#include "pair.h"

static int releases;

static void count_release(void *counter) {
    __atomic_add_fetch((int *)counter, 1, __ATOMIC_SEQ_CST);
}

static int try_at(skiff_endpoint *peer, uint64_t offset) {
    static char bytes[100];
    skiff_window *window;
    return skiff_register(peer,
                          &SKIFF_INIT(skiff_window_spec, .flags = SKIFF_FIXED_OFFSET,
                                      .offset = offset, .memory = bytes, .length = sizeof bytes,
                                      .access = READ_WRITE, .release = count_release,
                                      .context = &releases),
                          &window);
}

static void owner(skiff_endpoint *peer) {
    static float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
    skiff_window *named, *duplicate;
    register_window(peer, 4196, 100, SKIFF_READABLE);
    register_window(peer, 4096, 100, READ_WRITE);
    EXPECT(try_at(peer, 4096), -EADDRINUSE);
    EXPECT(try_at(peer, 3997), -EADDRINUSE);
    EXPECT(try_at(peer, 4295), -EADDRINUSE);
    EXPECT(try_at(peer, SKIFF_LISTENER_OFFSETS - 99), -EINVAL);
    EXPECT(try_at(peer, UINT64_MAX - 50), -EINVAL);

    skiff_window_spec spec = SKIFF_INIT(
        skiff_window_spec, .memory = matrix, .length = sizeof matrix, .access = READ_WRITE,
        .name = "matrix", .dtype = "float32", .itemsize = 4, .ndim = 2,
        .shape = (uint64_t[]){2, 3}, .release = count_release, .context = &releases);
    OK(skiff_register(peer, &spec, &named));
    CHECK(skiff_window_offset(named) >= SKIFF_AUTO_OFFSETS);
    EXPECT(skiff_register(peer, &spec, &duplicate), -EEXIST);
    spec.name = "too short", spec.length--;
    EXPECT(skiff_register(peer, &spec, &duplicate), -EINVAL);
    announce_windows(peer);

    barrier();
    EXPECT(releases, 0);
    OK(skiff_window_shutdown(named, TIMEOUT));
    EXPECT(skiff_window_wait(named, 0), -ESTALE);
    OK(skiff_window_close(named));
    EVENTUALLY(__atomic_load_n(&releases, __ATOMIC_SEQ_CST) == 1);
    OK(skiff_window_close(windows[--window_count]));
    unsigned char *successor = register_window(peer, 4096, 100, READ_WRITE);
    announce_windows(peer);

    barrier();
    CHECK(successor[0] == 0 && successor[1] == 'x');
    EXPECT(releases, 1);
}

static void client(skiff_endpoint *peer) {
    skiff_remote_info first = {.size = sizeof first}, info = {.size = sizeof info};
    uint64_t length;
    uint32_t access;
    float value = 0;
    barrier();
    OK(skiff_remote_at(peer, 0, &first));
    CHECK(first.offset == 4096 && first.length == 100 && first.ndim == 1 && first.itemsize == 1);
    EXPECT(skiff_remote_at(peer, 3, &info), -ENOENT);
    OK(skiff_remote_span(peer, 4200, &length, &access));
    CHECK(length == 96 && access == SKIFF_READABLE);
    EXPECT(skiff_remote_span(peer, 4296, &length, &access), -ENXIO);

    EXPECT(skiff_remote_find(peer, "missing", 0, &info), -ENOENT);
    EXPECT(skiff_remote_find(peer, "missing", 0.01, &info), -ETIMEDOUT);
    OK(skiff_remote_find(peer, "matrix", 0, &info));
    CHECK(info.ndim == 2 && info.shape[1] == 3 && strcmp(info.dtype, "float32") == 0);
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, .op = SKIFF_PROD, .type = SKIFF_INT32,
               .offset = info.offset + 20, .local = &value, .length = 4), -EPROTOTYPE);
    OK(skiff_read(peer, info.offset + 20, &value, 4));
    CHECK(value == 6);
    barrier();

    barrier();
    EXPECT(skiff_read(peer, info.offset, &value, 4), -ENXIO);
    EXPECT(RUN(peer, .kind = SKIFF_WRITE, .window = first.id, .offset = 4096, .local = "x",
               .length = 1), -ESTALE);
    OK(skiff_write(peer, 4097, "x", 1));
    barrier();
}
