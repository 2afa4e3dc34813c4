"""Between ranks of one host: stores into a mapped window, which its owner polls.

A message would pass through both engines, which takes several times as long.
"""
from libc.errno cimport EINTR, EPROTO
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset, strcmp

from pyx.base.errors cimport fail
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.engine.submit.fast_path cimport mapped_borrow, mapped_return
from pyx.engine.submit.request cimport plain_transfer
from pyx.group.model cimport FOR_COLLECTIVES, MAX_NOTE, Letters
from pyx.group.patience cimport slice_of
from pyx.group.steps cimport find_window, reach, tries_again
from pyx.includes.api cimport (
    SKIFF_NOTIFY, SKIFF_READ, SKIFF_READABLE, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITABLE,
    SKIFF_WRITE, skiff_alloc, skiff_describe, skiff_endpoint, skiff_endpoint_info, skiff_free,
    skiff_post, skiff_register, skiff_transfer, skiff_window_close, skiff_window_spec,
    skiff_window_wait,
)
from pyx.includes.atomic cimport atomic_get, atomic_set, cpu_relax
from pyx.includes.threads cimport now

cdef enum:
    LINE = 128  # processors fetch cache lines in pairs
    QUICK_LOOKS = 16  # before the clock is worth reading

cdef struct Slot:
    uint64_t stamp  # the letter's number in the high half, and its length in the low
    uint64_t unused
    char letter[MAX_NOTE + LINE - 16]

cdef struct Box:
    int is_asleep
    char unused[LINE - 4]
    Slot slots[2]


cdef bint letters_open(Run* run, uint32_t rank) noexcept nogil:
    cdef Letters* letters = &run.patience.group.members[rank].letters
    cdef skiff_endpoint_info info
    cdef skiff_window_spec spec
    link = reach(run, rank)
    info.size = sizeof(info)
    if link == NULL or skiff_describe(link, &info) < 0 or strcmp(info.transport, "shm") != 0:
        return False
    memset(&spec, 0, sizeof(spec))
    run.result = skiff_alloc(sizeof(Box), &spec.memory)
    if run.result < 0:
        return False
    spec.size, spec.length, spec.access = sizeof(spec), sizeof(Box), SKIFF_READABLE | SKIFF_WRITABLE
    spec.name = "letters"
    letters.box = spec.memory
    run.result = skiff_register(link, &spec, &letters.window)
    return run.result == 0


cdef void letters_close(Member* member) noexcept nogil:
    skiff_window_close(member.letters.window)
    if member.letters.box != NULL:
        skiff_free(member.letters.box)


cdef inline skiff_endpoint* link_of(const Member* member) noexcept nogil:
    return member.links[<int>FOR_COLLECTIVES].open


cdef Box* borrow_their_box(Run* run, uint32_t rank) noexcept nogil:
    cdef Member* member = &run.patience.group.members[rank]
    cdef char* box = NULL
    if member.letters.their_offset == 0:
        member.letters.their_offset = find_window(run, rank, "letters")
    if run.result == 0:
        run.partner = rank
        run.result = mapped_borrow(link_of(member), member.letters.their_offset, &box)
    return <Box*>box if run.result == 0 else NULL


cdef void letter_post(Run* run, uint32_t rank, const void* data, uint64_t length) noexcept nogil:
    cdef Member* member = &run.patience.group.members[rank]
    cdef Box* box = borrow_their_box(run, rank)
    cdef skiff_transfer knock
    if box == NULL:
        return
    member.letters.posted += 1
    cdef Slot* slot = &box.slots[member.letters.posted % 2]
    if length:
        memcpy(slot.letter, data, length)
    atomic_set(&slot.stamp, <uint64_t>member.letters.posted << 32 | length)
    cdef bint is_asleep = atomic_get(&box.is_asleep)
    mapped_return(link_of(member), SKIFF_WRITE, length)
    if is_asleep:  # This may fail, if it has woken by itself and is gone by now.
        knock = plain_transfer(SKIFF_WRITE, member.letters.their_offset, NULL, 0)
        knock.flags = SKIFF_NOTIFY | SKIFF_SILENT | SKIFF_UNBOUNDED
        skiff_post(link_of(member), &knock, NULL)


cdef void letter_reread(Run* run, uint32_t rank, unsigned age, void* data,
                        uint64_t length) noexcept nogil:
    cdef Member* member = &run.patience.group.members[rank]
    cdef Box* box = borrow_their_box(run, rank)
    if box != NULL:
        memcpy(data, box.slots[(member.letters.posted - age) % 2].letter, length)
        mapped_return(link_of(member), SKIFF_READ, length)


cdef inline bint has_come(const Letters* letters) noexcept nogil:
    cdef uint64_t stamp = atomic_get(&(<Box*>letters.box).slots[letters.awaited % 2].stamp)
    return stamp >> 32 == letters.awaited


cdef bint comes_soon(const Letters* letters, double spin_time) noexcept nogil:
    cdef Spinner spinner
    for _ in range(QUICK_LOOKS):
        if has_come(letters):
            return True
        cpu_relax()
    spinner_reset(&spinner, spin_time, now())
    while not has_come(letters):
        if not spinner_pause(&spinner, now()):
            return False
    return True


cdef void sleep_for(Run* run, const Letters* letters) noexcept nogil:
    """A knock may be for an earlier letter, and a rank may leave as soon as it has posted."""
    atomic_set(&(<Box*>letters.box).is_asleep, True)
    while run.result == 0 and not has_come(letters):
        run.result = skiff_window_wait(letters.window, slice_of(&run.patience))
        if run.result != -EINTR and has_come(letters):
            run.result = 0
        tries_again(run)
    atomic_set(&(<Box*>letters.box).is_asleep, False)


cdef char* letter_await(Run* run, uint32_t rank, uint64_t* length) noexcept nogil:
    cdef Letters* letters = &run.patience.group.members[rank].letters
    if run.result < 0:
        return NULL
    run.partner = rank
    letters.awaited += 1
    if not comes_soon(letters, run.patience.group.spin_time):
        sleep_for(run, letters)
    cdef Slot* slot = &(<Box*>letters.box).slots[letters.awaited % 2]
    length[0] = atomic_get(&slot.stamp) & UINT32_MAX
    if run.result == 0 and length[0] > MAX_NOTE:
        run.result = fail(EPROTO, "it broke the protocol")
    return &slot.letter[0] if run.result == 0 else NULL
