"""Keeps a client's window and the gateway's copy equal, though neither side can trap stores.

Each side compares its copy with a twin, and sends the lines that differ. The twins are equal
between exchanges, so the receiver can tell which bytes of a line changed, and stores only those.
"""
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy
from posix.mman cimport munmap

from forwarder.scif.common.mappings cimport map_unforked
from forwarder.scif.common.stream cimport stream_read, stream_write
from forwarder.scif.request cimport ranges_overlap
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_publish, atomic_replace

cdef enum:
    WORD = 8
    LINE = 64
    LINE_WORDS = 8
    PAGE = 4096
    MAX_PASSES = 4
    RANKS = 5
    MAX_RUN = 32 << 10
    RUN_WORDS = 4 << 10
    MAX_BURST_RUN = 256
    BURST_WORDS = 2048

# The header of a run of changed lines, whose bytes follow. A run of no length ends the changes.
cdef struct Run:
    uint64_t offset, length

cdef struct Store:
    uint64_t* address
    uint64_t value, mask

# The stores of short runs. A signal looks like any word of data, so they are applied together.
cdef struct Burst:
    size_t count
    Store stores[BURST_WORDS]


cdef inline size_t twin_size(uint64_t length) noexcept nogil:
    return length + length // LINE


cdef Shadow* shadow_new(char* memory, uint64_t length, int protection) noexcept nogil:
    cdef Shadow* shadow = <Shadow*>calloc(1, sizeof(Shadow))
    cdef char* twin = map_unforked(twin_size(length)) if shadow != NULL else NULL
    if twin == NULL:
        free(shadow)
        return NULL
    shadow.memory, shadow.length, shadow.protection = memory, length, protection
    shadow.twin, shadow.changed = twin, <uint8_t*>twin + length
    return shadow


cdef void shadow_free(Shadow* shadow) noexcept nogil:
    munmap(shadow.twin, twin_size(shadow.length))
    free(shadow)


cdef Shadow* shadow_find(Shadow* shadows, uint64_t offset, uint64_t length) noexcept nogil:
    while shadows != NULL and offset - shadows.offset >= shadows.length:
        shadows = shadows.next
    if shadows == NULL or length > shadows.length - (offset - shadows.offset):
        return NULL
    return shadows


cdef Shadow* shadow_remove(Shadow** shadows, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Shadow* shadow = shadows[0]
    while shadow != NULL and not ranges_overlap(offset, length, shadow.offset, shadow.length):
        shadows = &shadow.next
        shadow = shadow.next
    if shadow != NULL:
        shadows[0] = shadow.next
    return shadow


# Receiving

cdef inline uint64_t nonzero_bytes(uint64_t word) noexcept nogil:
    """A mask with 0xff for each byte that is not zero."""
    cdef uint64_t low_bits = 0x7f7f7f7f7f7f7f7fULL
    return (((((word & low_bits) + low_bits) | word) & ~low_bits) >> 7) * 0xff


cdef inline Store store_for(uint64_t* address, uint64_t* twin, uint64_t value) noexcept nogil:
    cdef Store store = Store(address, value, nonzero_bytes(value ^ twin[0]))
    twin[0] = value
    return store


cdef inline void apply(Store store) noexcept nogil:
    # One store, since the word may be a signal. Its other bytes may be changing on this side.
    cdef uint64_t seen
    if ~store.mask == 0:
        atomic_publish(store.address, store.value)
        return
    while store.mask != 0:
        seen = atomic_get(store.address)
        if atomic_replace(store.address, seen, (seen & ~store.mask) | (store.value & store.mask)):
            return


cdef void burst_add(Burst* burst, Shadow* shadow, uint64_t at, const uint64_t* words,
                    uint64_t length) noexcept nogil:
    cdef uint64_t word
    for word in range(length // WORD):
        burst.stores[burst.count] = store_for(<uint64_t*>(shadow.memory + at) + word,
                                              <uint64_t*>(shadow.twin + at) + word, words[word])
        burst.count += burst.stores[burst.count].mask != 0


cdef void burst_apply(Burst* burst) noexcept nogil:
    cdef size_t at
    for at in range(burst.count):  # so that no fault or cache miss comes between the stores
        atomic_add(burst.stores[at].address, 0)
    for at in range(burst.count):
        apply(burst.stores[at])
    burst.count = 0


cdef void merge_within_word(Shadow* shadow, uint64_t at, const char* bytes,
                            uint64_t length) noexcept nogil:
    if length == 0:
        return
    cdef uint64_t* twin = <uint64_t*>shadow.twin + at // WORD
    cdef uint64_t value = twin[0]
    memcpy(<char*>&value + at % WORD, bytes, length)
    apply(store_for(<uint64_t*>shadow.memory + at // WORD, twin, value))


cdef void shadow_merge(Shadow* shadow, uint64_t at, const char* bytes,
                       uint64_t length) noexcept nogil:
    if memcmp(shadow.twin + at, bytes, length) == 0:
        return
    cdef uint64_t head = min(-at % WORD, length), words = (length - head) // WORD, word, value = 0
    cdef uint64_t tail = head + words * WORD
    cdef uint64_t* memory = <uint64_t*>(shadow.memory + at + head)
    cdef uint64_t* twin = <uint64_t*>(shadow.twin + at + head)
    merge_within_word(shadow, at, bytes, head)
    for word in range(words):
        memcpy(&value, bytes + head + word * WORD, WORD)
        apply(store_for(memory + word, twin + word, value))
    merge_within_word(shadow, at + tail, bytes + tail, length - tail)


cdef bint changes_recv(Stream* stream, Shadow* shadows, int needed) noexcept nogil:
    cdef uint64_t words[RUN_WORDS]
    cdef Shadow* shadow = NULL
    cdef Run run
    cdef Burst burst
    cdef bint any = False
    burst.count = 0
    while stream_read(stream, &run, sizeof(run)) and run.length > 0:
        stream.broken = run.length > MAX_RUN or (run.offset | run.length) % LINE != 0
        if not stream_read(stream, words, run.length):
            break
        any = True
        # Both lists have one order, so the search seldom starts again.
        shadow = (shadow_find(shadow, run.offset, run.length)
                  or shadow_find(shadows, run.offset, run.length))
        if shadow == NULL or shadow.protection & needed != needed:
            continue
        if run.length > MAX_BURST_RUN or burst.count + run.length // WORD > BURST_WORDS:
            burst_apply(&burst)
        if run.length > MAX_BURST_RUN:
            shadow_merge(shadow, run.offset - shadow.offset, <char*>words, run.length)
        else:
            burst_add(&burst, shadow, run.offset - shadow.offset, words, run.length)
    burst_apply(&burst)
    return any


# Sending

cdef inline bint is_one_word(uint8_t words) noexcept nogil:
    return words & (words - 1) == 0


cdef inline bint scan_line(Shadow* shadow, uint64_t line, bint last_pass) noexcept nogil:
    cdef const uint64_t* memory = <uint64_t*>(shadow.memory + line * LINE)
    cdef uint64_t* twin = <uint64_t*>(shadow.twin + line * LINE)
    cdef uint64_t seen[LINE_WORDS]
    cdef uint8_t words = 0
    cdef int word
    # Backwards, so that a flag at the end of the line is not newer than the rest of it.
    for word in range(LINE_WORDS - 1, -1, -1):
        seen[word] = atomic_get(&memory[word])
        words |= (seen[word] != twin[word]) << word
    if words == 0 or (last_pass and is_one_word(words | shadow.changed[line])):
        return False
    memcpy(twin, seen, LINE)
    shadow.changed[line] |= words
    if shadow.end_changed == 0 or line < shadow.first_changed:
        shadow.first_changed = line
    shadow.end_changed = max(shadow.end_changed, line + 1)
    return True


cdef bint scan_shadow(Shadow* shadow, bint last_pass) noexcept nogil:
    cdef uint64_t page, line
    cdef bint any = False
    for page in range(shadow.length // PAGE):
        if memcmp(shadow.memory + page * PAGE, shadow.twin + page * PAGE, PAGE) != 0:
            for line in range(page * (PAGE // LINE), (page + 1) * (PAGE // LINE)):
                any |= scan_line(shadow, line, last_pass)
    return any


cdef bint is_alone_on_its_page(const Shadow* shadow, uint64_t line) noexcept nogil:
    cdef uint64_t first = line - line % (PAGE // LINE), other
    cdef int count = 0
    for other in range(first, first + PAGE // LINE):
        count += shadow.changed[other] != 0
    return count == 1


cdef inline int rank_of(const Shadow* shadow, uint64_t line) noexcept nogil:
    """Higher ranks look more like a flag (one word, few changed neighbours) and are sent later."""
    if is_one_word(shadow.changed[line]) and is_alone_on_its_page(shadow, line):
        return RANKS - 1
    cdef bint inside = (shadow.first_changed < line and line + 1 < shadow.end_changed
                        and shadow.changed[line - 1] and shadow.changed[line + 1])
    return 2 * is_one_word(shadow.changed[line]) + (not inside)


cdef void send_rank(Stream* stream, const Shadow* shadow, int rank) noexcept nogil:
    cdef uint64_t line = shadow.first_changed, first
    cdef Run run
    while line < shadow.end_changed:
        first = line
        while (line < shadow.end_changed and line - first < MAX_RUN // LINE and shadow.changed[line]
               and rank_of(shadow, line) == rank):
            line += 1
        if line == first:
            line += 1
            continue
        run = Run(shadow.offset + first * LINE, (line - first) * LINE)
        stream_write(stream, &run, sizeof(run))
        stream_write(stream, shadow.twin + first * LINE, run.length)


cdef void clear_changes(Shadow* shadow) noexcept nogil:
    cdef uint64_t line
    for line in range(shadow.first_changed, shadow.end_changed):
        if shadow.changed[line]:  # so that untouched pages of `changed` take no memory
            shadow.changed[line] = 0
    shadow.first_changed = shadow.end_changed = 0


cdef bint changes_scan(Shadow* shadows, int needed) noexcept nogil:
    # A pass may find a flag and miss the data that came before it, which the next pass then finds.
    # The last one leaves new flags for another exchange.
    cdef Shadow* shadow
    cdef bint found = True, any = False
    cdef int passes = 0
    while found and passes < MAX_PASSES:
        found, shadow = False, shadows
        passes += 1
        while shadow != NULL:
            if shadow.protection & needed == needed:
                found |= scan_shadow(shadow, passes == MAX_PASSES)
            any |= shadow.end_changed != 0
            shadow = shadow.next
    return any


cdef bint changes_send(Stream* stream, Shadow* shadows, int needed) noexcept nogil:
    cdef Run end = Run(0, 0)
    cdef Shadow* shadow
    cdef bint any = changes_scan(shadows, needed)
    cdef int rank
    for rank in range(RANKS if any else 0):
        shadow = shadows
        while shadow != NULL:
            send_rank(stream, shadow, rank)
            if rank == RANKS - 1:
                clear_changes(shadow)
            shadow = shadow.next
    stream_write(stream, &end, sizeof(end))
    return any
