/* What the machine does with no library in the way.
 * Each loop returns the nanoseconds it took, or -1 with errno set. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "clock.h"

long copy_loop(void *to, const void *from, long size, long count)
{
    long start = nanoseconds();
    while (count--) {
        memcpy(to, from, size);
        __asm__ volatile("" ::: "memory"); /* or the compiler may keep only the last copy */
    }
    return nanoseconds() - start;
}

/* `flags` is MSG_DONTWAIT to poll, or MSG_WAITALL to sleep in the kernel. */
static int send_all(long socket, const char *data, long size, long flags)
{
    while (size > 0) {
        ssize_t sent = send(socket, data, size, (flags & MSG_DONTWAIT) | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return -1;
        if (sent > 0)
            data += sent, size -= sent;
    }
    return 0;
}

static int receive_all(long socket, char *data, long size, long flags)
{
    while (size > 0) {
        ssize_t received = recv(socket, data, size, flags);
        if (received == 0)
            errno = ECONNRESET;
        if (received <= 0 && errno != EAGAIN)
            return -1;
        if (received > 0)
            data += received, size -= received;
    }
    return 0;
}

long ask_loop(long socket, long flags, const void *question, long question_size, void *answer,
              long answer_size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (send_all(socket, question, question_size, flags) ||
            receive_all(socket, answer, answer_size, flags))
            return -1;
    return nanoseconds() - start;
}

long answer_loop(long socket, long flags, void *question, long question_size, const void *answer,
                 long answer_size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (receive_all(socket, question, question_size, flags) ||
            send_all(socket, answer, answer_size, flags))
            return -1;
    return nanoseconds() - start;
}
