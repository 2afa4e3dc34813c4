/* scif_mmap. In a pair the host owns the windows and the card maps them. */
#include "harness.h"

/* Stores and loads on either side show on the other, with no call in between. */
static void check_sharing(char *memory, size_t length, bool host, unsigned seed) {
    for (int writer = 0; writer < 2; writer++) {
        barrier();
        if (host == writer) fill(memory, length, seed + writer);
        barrier();
        CHECK(matches(memory, length, seed + writer));
    }
    barrier();
}

/* Gives each side its view of the host's memory. */
static char *shared_view(scif_epd_t epd, bool host, char *memory, size_t length, off_t offset) {
    if (host) window(epd, fill(memory, length, 1), length, offset, READ_WRITE);
    barrier();
    if (!host) memory = mapped(epd, offset, length);
    CHECK(matches(memory, length, 1));
    check_sharing(memory, length, host, 2);
    return memory;
}

static bool is_mapped(void *page) { return msync(page, PAGE, MS_ASYNC) == 0; }

PAIR(loads_stores_and_transfers_use_the_same_pages) {
    char *memory = shared_view(epd, host, pages(3 * PAGE), 3 * PAGE, MIB);
    if (!host) {
        put(epd, MIB, 3 * PAGE, 5);
        CHECK(matches(memory, 3 * PAGE, 5));
        CHECK(peer_matches(epd, MIB, 3 * PAGE, 5) && fill(memory, 3 * PAGE, 6));
        CHECK(peer_matches(epd, MIB, 3 * PAGE, 6));
        CHECK(scif_munmap(memory, 3 * PAGE) == 0 && !is_mapped(memory + 2 * PAGE));
    }
    barrier();
    CHECK(!host || matches(memory, 3 * PAGE, 6));
}

PAIR(a_mapping_spans_adjacent_windows) {
    char *windows[3];
    for (int index = 0; host && index < 3; index++)
        windows[index] = fresh_window(epd, 2 * PAGE, index * 2 * PAGE);
    barrier();
    if (!host) {
        char *view = mapped(epd, PAGE, 4 * PAGE);
        for (int page = 0; page < 4; page++) fill(view + page * PAGE, PAGE, page + 1);
    }
    barrier();
    for (int page = 0; host && page < 6; page++) {
        char *memory = windows[page / 2] + page % 2 * PAGE;
        CHECK(page == 0 || page == 5 ? is_zero(memory, PAGE) : matches(memory, PAGE, page));
    }
}

PAIR(fixed_replaces_our_own_registered_buffer) {
    char *buffer = window(epd, fill(pages(PAGE), PAGE, host), PAGE, 0, READ_WRITE);
    barrier();
    if (!host) {
        CHECK(scif_mmap(buffer, PAGE, READ_WRITE, SCIF_MAP_FIXED, epd, 0) == buffer);
        CHECK(matches(buffer, PAGE, 1));
    }
    check_sharing(buffer, PAGE, host, 2);
    if (host) {
        CHECK(peer_matches(epd, 0, PAGE, 0)); /* the card's window lives on */
        put(epd, 0, PAGE, 7);
    }
    barrier();
    if (!host) CHECK(matches(buffer, PAGE, 3) && scif_writeto(epd, 0, PAGE, 0, SCIF_RMA_SYNC) == 0);
    barrier();
    CHECK(matches(buffer, PAGE, 7) && (host || scif_unregister(epd, 0, PAGE) == 0));
    check_sharing(buffer, PAGE, host, 8);
}

PAIR(a_mapping_survives_unregister_and_close) {
    char *first = shared_view(epd, host, pages(PAGE), PAGE, 0);
    char *second = shared_view(epd, host, pages(PAGE), PAGE, PAGE);
    CHECK(!host || scif_unregister(epd, 0, PAGE) == 0);
    check_sharing(first, PAGE, host, 4);
    CHECK(scif_close(epd) == 0);
    check_sharing(first, PAGE, host, 6);
    check_sharing(second, PAGE, host, 8);
    CHECK(host || (scif_munmap(first, PAGE) == 0 && scif_munmap(second, PAGE) == 0));
    barrier();
    CHECK(!host || (matches(first, PAGE, 7) && matches(second, PAGE, 9)));
}

static void offsets_stay_reserved(scif_epd_t epd, bool host, int (*unmap)(void *, size_t)) {
    char *memory = shared_view(epd, host, pages(2 * PAGE), 2 * PAGE, 0), *other = pages(PAGE);
    if (host) {
        CHECK(scif_unregister(epd, 0, 2 * PAGE) == 0);
        FAILS(scif_register(epd, other, PAGE, PAGE, READ_WRITE, SCIF_MAP_FIXED), EADDRINUSE);
    }
    barrier();
    CHECK(host || unmap(memory, 2 * PAGE) == 0);
    barrier();
    if (host) window(epd, fill(other, PAGE, 9), PAGE, PAGE, READ_WRITE);
    barrier();
    CHECK(host ? matches(memory, 2 * PAGE, 3) : matches(mapped(epd, PAGE, PAGE), PAGE, 9));
    barrier();
}

PAIR(offsets_stay_reserved_until_scif_munmap) { offsets_stay_reserved(epd, host, scif_munmap); }
PAIR_ONCE(offsets_stay_reserved_until_munmap) { offsets_stay_reserved(epd, host, munmap); }

static char *shared_pages(int flags, int file) {
    CHECK(file < 0 || ftruncate(file, 3 * PAGE) == 0);
    char *memory = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED | flags, file, file < 0 ? 0 : PAGE);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void check_file(int file) {
    char *contents = pages(2 * PAGE);
    CHECK(pread(file, contents, 2 * PAGE, PAGE) == 2 * PAGE && matches(contents, 2 * PAGE, 3));
}

static void map_private_memory(scif_epd_t epd, bool host) {
    static char initialised[2 * PAGE] __attribute__((aligned(PAGE))) = {1};
    char stack[2 * PAGE] __attribute__((aligned(PAGE)));
    shared_view(epd, host, aligned_alloc(PAGE, 2 * PAGE), 2 * PAGE, 0);
    shared_view(epd, host, initialised, sizeof initialised, MIB);
    char *view = shared_view(epd, host, stack, sizeof stack, 2 * MIB);
    CHECK(host || scif_munmap(view, sizeof stack) == 0);
    barrier();
    CHECK(!host || scif_unregister(epd, 2 * MIB, sizeof stack) == 0);
    churn_heap();
}

static void map_anonymous_shared_memory(scif_epd_t epd, bool host) {
    char *memory = shared_view(epd, host, shared_pages(MAP_ANONYMOUS, -1), 2 * PAGE, 3 * MIB);
    if (host) {
        IN_CHILD fill(memory, 2 * PAGE, 4);
    }
    barrier();
    CHECK(matches(memory, 2 * PAGE, 4));
}

static void map_files(scif_epd_t epd, bool host) {
    char *path;
    CHECK(asprintf(&path, "%s/the file of %d", getenv("HOME"), getpid()) > 0);
    const int files[] = {memfd_create("mine", 0), fileno(tmpfile())};
    for (int index = 0; index < 2; index++) {
        shared_view(epd, host, shared_pages(0, files[index]), 2 * PAGE, (4 + index) * MIB);
        if (host) check_file(files[index]);
    }
    int named = open(path, O_RDWR | O_CREAT, 0600);
    char *memory = shared_pages(0, named);
    CHECK(close(named) == 0);
    shared_view(epd, host, memory, 2 * PAGE, 6 * MIB);
    if (host) check_file(open(path, O_RDONLY));
}

static void map_any_memory(scif_epd_t epd, bool host) {
    map_private_memory(epd, host);
    map_anonymous_shared_memory(epd, host);
    map_files(epd, host);
}

PAIR(any_memory_may_be_mapped) { map_any_memory(epd, host); }

static void run_unprivileged(void (*body)(scif_epd_t, bool)) {
    drop_privileges();
    run_pair(body);
}

static void reserve_offsets(scif_epd_t epd, bool host) { offsets_stay_reserved(epd, host, munmap); }

CASE_ONCE(private_memory_maps_without_privilege) { run_unprivileged(map_private_memory); }
CASE_ONCE(anonymous_shared_memory_maps_without_privilege) {
    run_unprivileged(map_anonymous_shared_memory);
}
CASE_ONCE(files_map_without_privilege) { run_unprivileged(map_files); }
CASE_ONCE(offsets_stay_reserved_without_privilege) { run_unprivileged(reserve_offsets); }

PAIR_ONCE(a_mapping_outlives_the_owners_addresses) {
    char *view = shared_view(epd, host, pages(PAGE), PAGE, 0);
    CHECK(!host || munmap(view, PAGE) == 0);
    barrier();
    if (!host) {
        char *later = mapped(epd, 0, PAGE);
        CHECK(matches(later, PAGE, 3) && matches(view, PAGE, 3) && fill(later, PAGE, 4));
        CHECK(matches(view, PAGE, 4) && peer_matches(epd, 0, PAGE, 4));
    }
    barrier();
}

static void register_a_page(scif_epd_t epd) { fill(fresh_window(epd, PAGE, 0), PAGE, 1); }

CASE_ONCE(a_mapping_outlives_its_owner) {
    pid_t owner;
    scif_epd_t epd = connect_to_idle_child(&owner, register_a_page);
    char *view = mapped(epd, 0, PAGE);
    kill_child(owner);
    await_hangup(epd);
    CHECK(scif_close(epd) == 0 && matches(view, PAGE, 1) && matches(fill(view, PAGE, 2), PAGE, 2));
}

CASE(both_ends_may_be_in_one_process) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *memory = fill(fresh_window(ends[0], PAGE, 0), PAGE, 1), *view = mapped(ends[1], 0, PAGE);
    CHECK(view != memory && matches(view, PAGE, 1) && scif_unregister(ends[0], 0, PAGE) == 0);
    FAILS(scif_register(ends[0], memory, PAGE, 0, READ_WRITE, SCIF_MAP_FIXED), EADDRINUSE);
    fill(view, PAGE, 2);
    CHECK(matches(memory, PAGE, 2) && scif_munmap(view, PAGE) == 0);
    window(ends[0], memory, PAGE, 0, READ_WRITE);
    CHECK(peer_matches(ends[1], 0, PAGE, 2));
}

CASE_ONCE(automatic_offsets_avoid_a_window_until_its_last_mapping_goes) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    CHECK(scif_register(ends[0], pages(PAGE), PAGE, 0, READ_WRITE, 0) == FIRST_OFFSET);
    char *views[2] = {mapped(ends[1], FIRST_OFFSET, PAGE), mapped(ends[1], FIRST_OFFSET, PAGE)};
    CHECK(scif_unregister(ends[0], FIRST_OFFSET, PAGE) == 0);
    for (int index = 0; index < 2; index++) {
        off_t offset = scif_register(ends[0], pages(PAGE), PAGE, 0, READ_WRITE, 0);
        CHECK(offset == FIRST_OFFSET + (index + 1) * PAGE && scif_munmap(views[index], PAGE) == 0);
    }
    CHECK(scif_register(ends[0], pages(PAGE), PAGE, 0, READ_WRITE, 0) == FIRST_OFFSET);
}

CASE_ONCE(a_mapping_may_itself_be_registered) {
    scif_epd_t first[2], second[2];
    connect_to_self(first);
    connect_to_self(second);
    char *memory = fresh_window(first[0], PAGE, 0);
    window(second[0], mapped(first[1], 0, PAGE), PAGE, 0, READ_WRITE);
    put(second[1], 0, PAGE, 1);
    CHECK(matches(memory, PAGE, 1) && fill(mapped(second[1], 0, PAGE), PAGE, 2));
    CHECK(matches(memory, PAGE, 2));
}

CASE_ONCE(a_child_inherits_no_mapping) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *memory = fill(fresh_window(ends[0], PAGE, 0), PAGE, 1), *view = mapped(ends[1], 0, PAGE);
    IN_CHILD CHECK(!is_mapped(view) && matches(memory, PAGE, 1));
    CHECK(scif_unregister(ends[0], 0, PAGE) == 0);
    IN_CHILD fill(memory, PAGE, 2);
    CHECK(matches(memory, PAGE, 1) && fill(view, PAGE, 3) && matches(memory, PAGE, 3));
}

CASE_ONCE(mmap_checks_its_arguments) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    scif_epd_t epd = ends[1];
    char *mine = fill(pages(2 * PAGE), 2 * PAGE, 1);
    fresh_window(ends[0], 2 * PAGE, 0);
    window(ends[0], pages(PAGE), PAGE, 2 * PAGE, SCIF_PROT_READ);
    window(ends[0], pages(PAGE), PAGE, 4 * PAGE, SCIF_PROT_WRITE);
    for (int flags = 0; flags <= SCIF_MAP_FIXED; flags += SCIF_MAP_FIXED) {
        FAILS(scif_mmap(mine, 0, SCIF_PROT_READ, flags, epd, 0), EINVAL);
        FAILS(scif_mmap(mine, PAGE, SCIF_PROT_READ, flags, epd, 8), EINVAL);
        FAILS(scif_mmap(mine, PAGE, SCIF_PROT_READ, flags, epd, 3 * PAGE), ENXIO);
        FAILS(scif_mmap(mine, PAGE + 1, SCIF_PROT_READ, flags, epd, 2 * PAGE), ENXIO);
        FAILS(scif_mmap(mine, 2 * PAGE, READ_WRITE, flags, epd, PAGE), EPERM);
        FAILS(scif_mmap(mine, PAGE, SCIF_PROT_READ, flags, epd, 4 * PAGE), EPERM);
    }
    FAILS(scif_mmap(mine + 8, PAGE, READ_WRITE, SCIF_MAP_FIXED, epd, 0), EINVAL);
    FAILS(scif_mmap(NULL, PAGE, READ_WRITE, 0, ends[0], 0), ENXIO); /* our own window */
    FAILS(scif_munmap(mine + 8, PAGE), EINVAL);
    FAILS(scif_munmap(mine, 0), EINVAL);
    CHECK(matches(mine, 2 * PAGE, 1));

    char *view = mapped(epd, 0, PAGE + 1); /* both lengths are rounded up */
    CHECK(is_zero(view, 2 * PAGE) && scif_munmap(view, PAGE + 1) == 0 && !is_mapped(view + PAGE));
    view = scif_mmap(NULL, 3 * PAGE, SCIF_PROT_READ, 0, epd, 0);
    CHECK(view != SCIF_MMAP_FAILED && is_zero(view, 3 * PAGE));
    FAILS(read(open("/dev/zero", O_RDONLY), view, 1), EFAULT);
}

CASE_ONCE(mappings_leak_nothing) {
    scif_epd_t ends[2];
    int descriptors = 0, mappings = 0;
    connect_to_self(ends);
    char *memory = pages(PAGE);
    for (int round = 0; round < 200; round++) {
        if (round == 5) descriptors = descriptor_count(), mappings = mapping_count("");
        window(ends[0], memory, PAGE, 0, READ_WRITE);
        char *view = mapped(ends[1], 0, PAGE);
        CHECK(scif_unregister(ends[0], 0, PAGE) == 0 && munmap(view, PAGE) == 0);
    }
    EVENTUALLY(descriptor_count() < descriptors + 10 && mapping_count("") < mappings + 50);
}

CASE_ONCE(another_user_can_transfer_but_not_map) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address);
    char *copy;
    CHECK(asprintf(&copy, "%s/.config/skiff/key", getenv("HOME")) > 0);
    int key = open(copy, O_RDONLY);
    CHECK(key >= 0 && asprintf(&copy, "/proc/self/fd/%d", key) > 0);
    if (fchown(key, 61001, 61001) < 0) exit(UNSUPPORTED);
    pid_t child = fork_child();
    if (child == 0) {
        setenv("SKIFF_KEY_FILE", copy, 1);
        CHECK(setuid(61001) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
        scif_epd_t epd = scif_open();
        CHECK(scif_connect(epd, &address) > 0 && recv_byte(epd) == 'r');
        FAILS(scif_mmap(NULL, PAGE, SCIF_PROT_READ, 0, epd, 0), EOPNOTSUPP);
        CHECK(peer_matches(epd, 0, PAGE, 1));
        CHECK(mapping_count("/memfd:") == mapping_count("/memfd:skiff-rings"));
        exit(0);
    }
    scif_epd_t epd = accepted(listener);
    window(epd, fill(pages(PAGE), PAGE, 1), PAGE, 0, SCIF_PROT_READ);
    send_byte(epd, 'r');
    reap(child);
}
