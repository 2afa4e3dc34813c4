"""The shm channel: a rank stores a message into its partner's mapped window, which that one polls.

skiff_send would pass through both engines, which takes several times as long.
"""
from libc.errno cimport EINTR, EPROTO
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset, strcmp

from pyx.base.errors cimport fail
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.engine.submit.fast_path cimport mapped_acquire, mapped_release
from pyx.engine.submit.request cimport plain_transfer
from pyx.group.collectives.steps cimport step_endpoint, step_find_window, step_retry
from pyx.group.core.deadline cimport deadline_interval
from pyx.group.core.types cimport FOR_COLLECTIVES, MAX_MESSAGE, ShmChannel
from pyx.includes.api cimport (
    SKIFF_NOTIFY, SKIFF_READ, SKIFF_READABLE, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITABLE,
    SKIFF_WRITE, skiff_alloc, skiff_describe, skiff_endpoint, skiff_endpoint_info, skiff_free,
    skiff_post, skiff_register, skiff_transfer, skiff_window_close, skiff_window_spec,
    skiff_window_wait,
)
from pyx.includes.atomic cimport atomic_get, atomic_set, cpu_relax
from pyx.includes.threads cimport now


cdef extern from *:
    const char* WINDOW_NAME '"letters"'

cdef enum:
    LINE = 128  # processors fetch cache lines in pairs
    QUICK_POLLS = 16  # before the clock is worth reading

cdef struct Slot:
    uint64_t stamp  # the message's number in the high half, and its length in the low
    uint64_t unused
    char data[MAX_MESSAGE + LINE - 16]

cdef struct ChannelBuffer:
    int is_asleep
    char unused[LINE - 4]
    Slot slots[2]


cdef bint shm_channel_open(Collective* coll, uint32_t rank) noexcept nogil:
    cdef ShmChannel* channel = &coll.group.members[rank].channel
    cdef skiff_endpoint_info info
    cdef skiff_window_spec spec
    endpoint = step_endpoint(coll, rank)
    info.size = sizeof(info)
    if endpoint == NULL or skiff_describe(endpoint, &info) < 0 or strcmp(info.transport, "shm"):
        return False
    memset(&spec, 0, sizeof(spec))
    coll.result = skiff_alloc(sizeof(ChannelBuffer), &spec.memory)
    if coll.result < 0:
        return False
    spec.size, spec.name, spec.length = sizeof(spec), WINDOW_NAME, sizeof(ChannelBuffer)
    spec.access = SKIFF_READABLE | SKIFF_WRITABLE
    channel.buffer = spec.memory
    coll.result = skiff_register(endpoint, &spec, &channel.window)
    return coll.result == 0


cdef void shm_channel_close(Member* member) noexcept nogil:
    skiff_window_close(member.channel.window)
    if member.channel.buffer != NULL:
        skiff_free(member.channel.buffer)


cdef inline skiff_endpoint* endpoint_of(const Member* member) noexcept nogil:
    return member.connections[<int>FOR_COLLECTIVES].open


cdef ChannelBuffer* borrow_their_buffer(Collective* coll, uint32_t rank) noexcept nogil:
    cdef Member* member = &coll.group.members[rank]
    cdef char* buffer = NULL
    if member.channel.their_offset == 0:
        member.channel.their_offset = step_find_window(coll, rank, WINDOW_NAME)
    if coll.result == 0:
        coll.partner = rank
        coll.result = mapped_acquire(endpoint_of(member), member.channel.their_offset, &buffer)
    return <ChannelBuffer*>buffer if coll.result == 0 else NULL


cdef void shm_channel_send(Collective* coll, uint32_t rank, const void* data,
                           uint64_t length) noexcept nogil:
    cdef Member* member = &coll.group.members[rank]
    cdef ChannelBuffer* buffer = borrow_their_buffer(coll, rank)
    cdef skiff_transfer wake_up
    if buffer == NULL:
        return
    member.channel.sent += 1
    cdef Slot* slot = &buffer.slots[member.channel.sent % 2]
    if length:
        memcpy(slot.data, data, length)
    atomic_set(&slot.stamp, <uint64_t>member.channel.sent << 32 | length)
    cdef bint is_asleep = atomic_get(&buffer.is_asleep)
    mapped_release(endpoint_of(member), SKIFF_WRITE, length)
    if is_asleep:  # This may fail, if it has woken by itself and is gone by now.
        wake_up = plain_transfer(SKIFF_WRITE, member.channel.their_offset, NULL, 0)
        wake_up.flags = SKIFF_NOTIFY | SKIFF_SILENT | SKIFF_UNBOUNDED
        skiff_post(endpoint_of(member), &wake_up, NULL)


cdef void shm_channel_read_back(Collective* coll, uint32_t rank, unsigned age, void* data,
                                uint64_t length) noexcept nogil:
    cdef Member* member = &coll.group.members[rank]
    cdef ChannelBuffer* buffer = borrow_their_buffer(coll, rank)
    if buffer != NULL:
        memcpy(data, buffer.slots[(member.channel.sent - age) % 2].data, length)
        mapped_release(endpoint_of(member), SKIFF_READ, length)


cdef inline bint has_arrived(const ShmChannel* channel) noexcept nogil:
    cdef Slot* slot = &(<ChannelBuffer*>channel.buffer).slots[channel.received % 2]
    return <uint64_t>atomic_get(&slot.stamp) >> 32 == channel.received


cdef bint spin_for(const ShmChannel* channel, double spin_time) noexcept nogil:
    cdef Spinner spinner
    for _ in range(QUICK_POLLS):
        if has_arrived(channel):
            return True
        cpu_relax()
    spinner_reset(&spinner, spin_time, now())
    while not has_arrived(channel):
        if not spinner_pause(&spinner, now()):
            return False
    return True


cdef void sleep_for(Collective* coll, const ShmChannel* channel) noexcept nogil:
    """A wake-up may be for an earlier message, and a rank may leave as soon as it has sent."""
    atomic_set(&(<ChannelBuffer*>channel.buffer).is_asleep, True)
    while coll.result == 0 and not has_arrived(channel):
        coll.result = skiff_window_wait(channel.window, deadline_interval(&coll.deadline))
        if coll.result != -EINTR and has_arrived(channel):
            coll.result = 0
        step_retry(coll)
    atomic_set(&(<ChannelBuffer*>channel.buffer).is_asleep, False)


cdef char* shm_channel_recv(Collective* coll, uint32_t rank, uint64_t* length) noexcept nogil:
    cdef ShmChannel* channel = &coll.group.members[rank].channel
    if coll.result < 0:
        return NULL
    coll.partner = rank
    channel.received += 1
    if not spin_for(channel, coll.group.spin_time):
        sleep_for(coll, channel)
    cdef Slot* slot = &(<ChannelBuffer*>channel.buffer).slots[channel.received % 2]
    length[0] = atomic_get(&slot.stamp) & UINT32_MAX
    if coll.result == 0 and length[0] > MAX_MESSAGE:
        coll.result = fail(EPROTO, "it broke the protocol")
    return &slot.data[0] if coll.result == 0 else NULL
