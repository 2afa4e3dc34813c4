/* The message queue as a stream of bytes. */
#include "pair.h"

enum { LENGTH = 9 << 20 }; /* more than message_buffer */

static unsigned char bytes[LENGTH];

static void owner(skiff_endpoint *peer) {
    EXPECT(skiff_stream_recv(peer, bytes, 1, 0), -ETIMEDOUT);
    barrier();
    EXPECT(skiff_stream_recv(peer, bytes, 4, TIMEOUT), 4);
    barrier();
    EXPECT(skiff_stream_recv(peer, bytes + 4, 100, 0.01), 2);
    OK(memcmp(bytes, "abcdef", 6));
    barrier();

    barrier();
    for (int64_t done = 0, piece = 1; done < LENGTH; done += piece) {
        piece = 3 * piece < LENGTH - done ? 3 * piece : LENGTH - done;
        EXPECT(skiff_stream_recv(peer, bytes + done, piece, TIMEOUT), piece);
    }
    CHECK(is_filled(bytes, LENGTH, 0));

    EXPECT(skiff_stream_recv(peer, bytes, 100, TIMEOUT), 3);
    EXPECT(skiff_stream_recv(peer, bytes, 100, TIMEOUT), -ECONNRESET);
    EXPECT(skiff_stream_send(peer, bytes, 100, TIMEOUT), -ECONNRESET);
    CHECK(skiff_state(peer) & SKIFF_ENDED);
    CHECK(readable(skiff_descriptor(peer), 0));
}

static void client(skiff_endpoint *peer) {
    barrier();
    EXPECT(skiff_stream_send(peer, "abc", 3, TIMEOUT), 3);
    EXPECT(skiff_stream_send(peer, "def", 3, TIMEOUT), 3);
    OK(skiff_fence(peer));
    barrier();
    barrier();

    fill(bytes, LENGTH, 0);
    int64_t sent = 0, count;
    do { /* a slow link may be full for a while before the peer's buffer is */
        while (skiff_state(peer) & SKIFF_CAN_SEND) {
            count = skiff_stream_send(peer, bytes + sent, LENGTH - sent, 0.05);
            CHECK(count > 0 || count == -ETIMEDOUT);
            sent += count > 0 ? count : 0;
            CHECK(sent < LENGTH);
        }
        count = skiff_stream_send(peer, bytes + sent, 1, 0);
        sent += count == 1;
    } while (count == 1 && sent < LENGTH);
    EXPECT(count, -ETIMEDOUT);
    barrier();
    EXPECT(skiff_stream_send(peer, bytes + sent, LENGTH - sent, TIMEOUT), LENGTH - sent);

    EXPECT(skiff_stream_send(peer, "end", 3, TIMEOUT), 3);
    OK(skiff_shutdown(peer, TIMEOUT));
    EXPECT(skiff_stream_send(peer, "x", 1, 0), -EBADF);
}
