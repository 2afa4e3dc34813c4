/* The waits of a ping-pong, whose counter grows by one on each trip. */
#include <stdint.h>

static inline void await_value(const uint64_t *inbox, uint64_t value)
{
    while (__atomic_load_n(inbox, __ATOMIC_ACQUIRE) != value)
        continue;
}

static inline uint64_t await_change(const uint64_t *inbox, uint64_t old)
{
    uint64_t value;
    while ((value = __atomic_load_n(inbox, __ATOMIC_ACQUIRE)) == old)
        continue;
    return value;
}
