/* Strides and block lists, which may differ on the two sides. */
#include "pair.h"

enum { ROWS = 300, COLUMNS = 70, ROW = COLUMNS * sizeof(int32_t) };

static void owner(skiff_endpoint *peer) {
    register_window(peer, 0, ROWS * ROW, READ_WRITE);
    announce_windows(peer);
}

static int32_t matrix[ROWS][COLUMNS], transposed[COLUMNS][ROWS];

static void transposes(skiff_endpoint *peer) {
    OK(RUN(peer, .kind = SKIFF_READ, .local = transposed, .length = sizeof transposed,
           .remote_layout = LAYOUT(.ndim = 2, .block = 4, .counts = (uint64_t[]){COLUMNS, ROWS},
                                   .strides = (int64_t[]){4, ROW})));
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) EXPECT(transposed[j][i], matrix[i][j]);
}

static void blocks_of_different_sizes(skiff_endpoint *peer) {
    char local[] = "abc...def...", back[9] = "";
    OK(RUN(peer, .kind = SKIFF_WRITE, .local = local, .length = 6, .offset = 4,
           .local_layout = LAYOUT(.block = 3, .starts = (int64_t[]){6, 0}, .start_count = 2),
           .remote_layout = LAYOUT(.ndim = 1, .block = 2, .counts = (uint64_t[]){3},
                                   .strides = (int64_t[]){-2})));
    OK(skiff_read(peer, 0, back, 6));
    OK(strcmp(back, "bcfade"));
}

static void arrays_are_copied_by_the_call(skiff_endpoint *peer) {
    int32_t seven = 7, column[ROWS];
    uint64_t count = ROWS;
    int64_t nothing = 0, row = ROW;
    skiff_layout repeated = SKIFF_INIT(skiff_layout, .ndim = 1, .block = 4, .counts = &count,
                                       .strides = &nothing);
    skiff_layout down = repeated;
    down.strides = &row;

    freeze_owner();
    for (int iteration = 0; iteration < 2; iteration++)
        OK(POST(peer, .kind = SKIFF_WRITE, .flags = SKIFF_SILENT, .op = SKIFF_SUM,
                .type = SKIFF_INT32, .local = &seven, .length = sizeof column, .offset = 5 * 4,
                .local_layout = &repeated, .remote_layout = &down));
    count = nothing = row = 1;
    thaw_owner();
    OK(skiff_fence(peer));
    count = ROWS, row = ROW;
    OK(RUN(peer, .kind = SKIFF_READ, .local = column, .length = sizeof column, .offset = 5 * 4,
           .remote_layout = &down));
    for (int i = 0; i < ROWS; i++) EXPECT(column[i], matrix[i][5] + 14);
}

static void client(skiff_endpoint *peer) {
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) matrix[i][j] = 1000 * i + j;
    barrier();
    OK(skiff_write(peer, 0, matrix, sizeof matrix));
    transposes(peer);
    blocks_of_different_sizes(peer);
    arrays_are_copied_by_the_call(peer);
}
