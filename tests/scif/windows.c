/* scif_register and scif_unregister. `owner` registers, and is connected to `peer`. */
#include "harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stddef.h>
#include <sys/resource.h>

static scif_epd_t owner, peer;

static void set_up(void) {
    scif_epd_t ends[2];
    connect_to_self(ends);
    owner = ends[0];
    peer = ends[1];
}

static off_t anywhere(char *memory, size_t length) {
    return scif_register(owner, memory, length, 12345, READ_WRITE, 0);
}

static char *page_of(void *address) { return (char *)((uintptr_t)address & -PAGE); }

CASE_ONCE(register_checks_its_arguments) {
    set_up();
    char *memory = pages(3 * PAGE);
    FAILS(anywhere(memory + 1, PAGE), EINVAL);
    FAILS(anywhere(memory, PAGE + 1), EINVAL);
    FAILS(anywhere(memory, 0), EINVAL);
    FAILS(scif_register(owner, memory, PAGE, 0, 4, 0), EINVAL);
    FAILS(scif_register(owner, memory, PAGE, 0, READ_WRITE, SCIF_MAP_KERNEL), EINVAL);
    FAILS(scif_register(owner, memory, PAGE, 8, READ_WRITE, SCIF_MAP_FIXED), EINVAL);
    FAILS(scif_register(owner, memory, PAGE, -PAGE, READ_WRITE, SCIF_MAP_FIXED), EINVAL);
    FAILS(scif_register(owner, memory, PAGE, INT64_MAX & -PAGE, 1, SCIF_MAP_FIXED), EINVAL);
    FAILS(scif_register(owner, memory, PAGE, FIRST_OFFSET, 1, SCIF_MAP_FIXED), EADDRINUSE);
    window(owner, memory, PAGE, PAGE, 0);
    FAILS(scif_register(owner, memory, 2 * PAGE, 0, READ_WRITE, SCIF_MAP_FIXED), EADDRINUSE);
    CHECK(mprotect(memory + 2 * PAGE, PAGE, PROT_READ) == 0 && munmap(memory + PAGE, PAGE) == 0);
    FAILS(anywhere(memory, 2 * PAGE), EFAULT);
    FAILS(anywhere(memory + 2 * PAGE, PAGE), EFAULT);
    FAILS(anywhere(NULL, PAGE), EFAULT);
}

CASE_ONCE(fixed_offsets_run_from_zero_to_the_automatic_ones) {
    set_up();
    char *memory = fill(pages(PAGE), PAGE, 1);
    const off_t offsets[] = {0, (off_t)memory, FIRST_OFFSET - PAGE};
    for (int index = 0; index < 3; index++) {
        window(owner, memory, PAGE, offsets[index], READ_WRITE);
        FAILS(scif_register(owner, pages(PAGE), PAGE, offsets[index], READ_WRITE, SCIF_MAP_FIXED),
              EADDRINUSE);
        CHECK(peer_matches(peer, offsets[index], PAGE, 1));
    }
}

CASE_ONCE(each_endpoint_has_its_own_offsets) {
    scif_epd_t peers[2];
    char *memory = pages(2 * PAGE);
    for (int index = 0; index < 2; index++) {
        set_up();
        peers[index] = peer;
        CHECK(anywhere(fill(memory + index * PAGE, PAGE, index), PAGE) == FIRST_OFFSET);
    }
    for (int index = 0; index < 2; index++)
        CHECK(peer_matches(peers[index], FIRST_OFFSET, PAGE, index));
    FAILS(scif_vwriteto(owner, "x", 1, FIRST_OFFSET, 0), ENXIO);
}

PAIR(the_peer_knows_of_a_window_when_the_call_returns) {
    for (int round = 0; round < 5; round++) {
        if (host) fresh_window(epd, PAGE, 0);
        barrier();
        CHECK(host || scif_vwriteto(epd, "x", 1, 0, 0) == 0);
        barrier();
        CHECK(!host || scif_unregister(epd, 0, PAGE) == 0);
        barrier();
        if (!host) FAILS(scif_vwriteto(epd, "x", 1, 0, 0), ENXIO);
        barrier();
    }
}

CASE_ONCE(automatic_offsets_fit_first) {
    set_up();
    char *memory = pages(2 * PAGE);
    for (int index = 0; index < 3; index++)
        CHECK(anywhere(memory, PAGE) == FIRST_OFFSET + index * PAGE);
    CHECK(scif_unregister(owner, FIRST_OFFSET + PAGE, PAGE) == 0);
    CHECK(anywhere(memory, 2 * PAGE) == FIRST_OFFSET + 3 * PAGE);
    CHECK(anywhere(memory, PAGE) == FIRST_OFFSET + PAGE);
}

CASE_ONCE(unregister_takes_whole_windows) {
    set_up();
    for (int at = 0; at < 10; at += at == 4 ? 4 : 2)
        window(owner, pages(2 * PAGE), 2 * PAGE, at * PAGE, READ_WRITE);
    FAILS(scif_unregister(owner, 0, 0), EINVAL);
    FAILS(scif_unregister(owner, 1, PAGE), EINVAL);
    FAILS(scif_unregister(owner, 0, PAGE + 1), EINVAL);
    FAILS(scif_unregister(owner, INT64_MAX & -PAGE, 2 * PAGE), EINVAL);
    FAILS(scif_unregister(owner, 0, 3 * PAGE), ENXIO);
    FAILS(scif_unregister(owner, 0, 10 * PAGE), ENXIO);
    FAILS(scif_unregister(owner, 6 * PAGE, PAGE), ENXIO);
    FAILS(scif_unregister(owner, -PAGE, PAGE), ENXIO);
    put(peer, 0, 6 * PAGE, 1);
    CHECK(scif_unregister(owner, PAGE, 3 * PAGE) == 0);
    FAILS(scif_vwriteto(peer, "x", 1, 0, 0), ENXIO);
    FAILS(scif_vwriteto(peer, "x", 1, 3 * PAGE, 0), ENXIO);
    put(peer, 4 * PAGE, 2 * PAGE, 1);
}

static void share_both_ways(char *memory, size_t length) {
    window(owner, fill(memory, length, 1), length, 0, READ_WRITE);
    CHECK(matches(memory, length, 1) && peer_matches(peer, 0, length, 1));
    put(peer, 0, length, 2);
    CHECK(matches(memory, length, 2));
    fill(memory, length, 3);
    CHECK(peer_matches(peer, 0, length, 3));
    CHECK(scif_unregister(owner, 0, length) == 0 && matches(memory, length, 3));
}

static char initialised[2 * PAGE] __attribute__((aligned(PAGE))) = {1};

CASE(any_memory_may_be_registered) {
    set_up();
    char stack[3 * PAGE] __attribute__((aligned(PAGE)));
    share_both_ways(stack, sizeof stack);
    share_both_ways(initialised, sizeof initialised);
    share_both_ways(aligned_alloc(PAGE, 2 * PAGE), 2 * PAGE);
    share_both_ways(aligned_alloc(PAGE, 70 * MIB), 70 * MIB);
    char *mixed = pages(3 * PAGE), byte;
    int file = fileno(tmpfile());
    CHECK(ftruncate(file, PAGE) == 0);
    CHECK(mmap(mixed + PAGE, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == mixed + PAGE);
    share_both_ways(mixed, 3 * PAGE);
    CHECK(pread(file, &byte, 1, 5) == 1 && byte == pattern(PAGE + 5, 3));
}

CASE(protection_is_kept) {
    set_up();
    char *memory = fill(pages(PAGE), PAGE, 1);
    int zeros = open("/dev/zero", O_RDONLY);
    CHECK(mprotect(memory, PAGE, PROT_READ) == 0);
    window(owner, memory, PAGE, 0, SCIF_PROT_READ);
    FAILS(read(zeros, memory, 1), EFAULT);
    CHECK(peer_matches(peer, 0, PAGE, 1) && scif_unregister(owner, 0, PAGE) == 0);
    FAILS(read(zeros, memory, 1), EFAULT);
    CHECK(matches(memory, PAGE, 1));
}

CASE(the_page_of_a_local_variable_may_be_registered_and_forked) {
    set_up();
    volatile long variable = 1;
    long value = 2;
    char *start = page_of((void *)&variable) - PAGE; /* the library's own frames will be in it */
    off_t offset = (char *)&variable - start;
    window(owner, start, 2 * PAGE, 0, READ_WRITE);
    for (int round = 0; round < 20; round++, value++) {
        CHECK(scif_vwriteto(peer, &value, 8, offset, SCIF_RMA_SYNC) == 0 && variable == value);
        pid_t child = fork();
        if (child == 0) _exit(variable-- != value);
        reap(child);
        CHECK(variable == value);
    }
    CHECK(scif_unregister(owner, 0, 2 * PAGE) == 0 && variable == value - 1);
}

CASE(a_window_outlives_its_addresses) {
    set_up();
    char *memory = window(owner, fill(pages(2 * PAGE), 2 * PAGE, 1), 2 * PAGE, 0, READ_WRITE);
    CHECK(munmap(memory + PAGE, PAGE) == 0);
    CHECK(mmap(memory, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
    CHECK(peer_matches(peer, 0, 2 * PAGE, 1));
    fill(memory, PAGE, 2);
    put(peer, 0, 2 * PAGE, 3);
    char *copy = window(peer, pages(2 * PAGE), 2 * PAGE, 0, READ_WRITE);
    CHECK(scif_writeto(owner, 0, 2 * PAGE, 0, SCIF_RMA_SYNC) == 0 && matches(copy, 2 * PAGE, 3));
    CHECK(scif_unregister(owner, 0, 2 * PAGE) == 0 && matches(memory, PAGE, 2));
    CHECK(madvise(memory, PAGE, MADV_DONTNEED) == 0 && matches(memory, PAGE, 2)); /* still shared */
}

static bool is_private(char *page) {
    CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0);
    return is_zero(page, PAGE);
}

CASE(a_page_may_be_in_several_windows) {
    set_up();
    char *memory = pages(4 * PAGE);
    window(owner, memory, 3 * PAGE, 0, READ_WRITE);
    window(owner, memory + 2 * PAGE, 2 * PAGE, MIB, READ_WRITE);
    window(peer, memory + 2 * PAGE, PAGE, 0, READ_WRITE);
    put(peer, 0, 2 * PAGE, 1);
    put(peer, 2 * PAGE, PAGE, 2);
    CHECK(peer_matches(peer, MIB, PAGE, 2) && peer_matches(owner, 0, PAGE, 2));
    CHECK(scif_unregister(owner, 0, 3 * PAGE) == 0 && is_private(memory));
    put(peer, MIB, 2 * PAGE, 3);
    CHECK(matches(memory + 2 * PAGE, 2 * PAGE, 3));
    CHECK(scif_unregister(owner, MIB, 2 * PAGE) == 0 && is_private(memory + 3 * PAGE));
    put(owner, 0, PAGE, 4);
    CHECK(matches(memory + 2 * PAGE, PAGE, 4));
    CHECK(scif_close(peer) == 0 && is_private(memory + 2 * PAGE));
}

CASE(a_forked_child_gets_its_own_pages) {
    set_up();
    char *kept = window(owner, fill(aligned_alloc(PAGE, PAGE), PAGE, 1), PAGE, 0, READ_WRITE);
    free(window(owner, aligned_alloc(PAGE, 8 * PAGE), 8 * PAGE, MIB, READ_WRITE));
    pid_t child = fork();
    if (child == 0) {
        churn_heap();
        CHECK(matches(kept, PAGE, 1));
        fill(kept, PAGE, 2);
        CHECK(scif_send(owner, kept + 1, 1, 0) == 1);
        CHECK(scif_close(owner) == 0);
        set_up();
        share_both_ways(kept, PAGE);
        exit(0);
    }
    fill(kept, PAGE, 4);
    churn_heap();
    reap(child);
    CHECK(matches(kept, PAGE, 4) && peer_matches(peer, 0, PAGE, 4));
    CHECK(recv_byte(peer) == pattern(1, 2));
    CHECK(revents_of(owner, POLLOUT, 0) == POLLOUT && scif_unregister(owner, MIB, 8 * PAGE) == 0);
    churn_heap();
}

static void cycle(int count) {
    for (int round = 0; round < count; round++) {
        char *memory = aligned_alloc(PAGE, PAGE);
        CHECK(anywhere(memory, PAGE) == FIRST_OFFSET);
        CHECK(scif_unregister(owner, FIRST_OFFSET, PAGE) == 0);
        free(memory);
    }
}

static void cycles_leak_nothing(int count) {
    set_up();
    cycle(100);
    int descriptors = descriptor_count(), mappings = mapping_count("");
    size_t heap = mallinfo2().uordblks;
    cycle(count / SHRINK);
    EVENTUALLY(descriptor_count() <= descriptors && mapping_count("scif-window") == 0);
    CHECK(mapping_count("") < mappings + 100 && mallinfo2().uordblks < heap + 100000);
}

CASE(a_thousand_cycles_leak_nothing) { cycles_leak_nothing(1000); }
CASE_ONCE(ten_thousand_cycles_leak_nothing) { cycles_leak_nothing(10000); }

CASE(windows_may_outnumber_descriptors) {
    set_up();
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}) == 0);
    char *memory = pages(300 * PAGE);
    for (int index = 0; index < 300; index++)
        window(owner, memory + index * PAGE, PAGE, index * PAGE, READ_WRITE);
    put(peer, 0, 300 * PAGE, 1);
    CHECK(matches(memory, 300 * PAGE, 1) && scif_unregister(owner, 0, 300 * PAGE) == 0);
}

static bool stop;

static void *count_up(void *place) {
    uintptr_t count = 0;
    for (; !__atomic_load_n(&stop, __ATOMIC_RELAXED); count++) ++*(volatile uintptr_t *)place;
    return (void *)count;
}

CASE_ONCE(another_threads_writes_survive_the_move) {
    need_userfaultfd();
    set_up();
    char *memory = pages(MIB);
    pthread_t writer;
    void *count;
    CHECK(pthread_create(&writer, NULL, count_up, memory) == 0);
    for (int round = 0; round < 100 / SHRINK; round++)
        CHECK(scif_unregister(owner, anywhere(memory, MIB), MIB) == 0);
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    CHECK(pthread_join(writer, &count) == 0 && *(void **)memory == count);
}

/* As Docker's default filter does. */
static void refuse_userfaultfd(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}))
        exit(UNSUPPORTED);
}

/* While a thread counts in the pages, each call must keep the count or give EBUSY. */
static void move_under_a_writer(char *memory, size_t length) {
    int real_stderr = dup(2), log = memfd_create("stderr", 0);
    off_t offset = -1;
    for (int call = 0; call < 2; call++) {
        pthread_t writer;
        void *count;
        if (call == 1 && offset < 0) CHECK((offset = anywhere(memory, length)) >= 0);
        *(void **)memory = NULL, stop = false;
        CHECK(pthread_create(&writer, NULL, count_up, memory) == 0);
        while (!word_at(memory)) sched_yield();
        CHECK(ftruncate(log, 0) == 0 && dup2(log, 2) == 2);
        off_t result = call ? scif_unregister(owner, offset, length) : anywhere(memory, length);
        int code = errno;
        dup2(real_stderr, 2);
        __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
        CHECK(pthread_join(writer, &count) == 0);
        CHECK(result < 0 ? code == EBUSY : *(void **)memory == count);
        CHECK((result < 0) == (lseek(log, 0, SEEK_END) > 0));
        offset = result;
    }
    CHECK(close(log) == 0 && close(real_stderr) == 0);
    EVENTUALLY(mapping_count("scif-window") == 0);
}

CASE_ONCE(without_userfaultfd_a_lost_write_fails_the_call) {
    refuse_userfaultfd();
    set_up();
    char *memory = fill(pages(MIB), MIB, 1);
    CHECK(scif_unregister(owner, anywhere(memory, MIB), MIB) == 0 && matches(memory, MIB, 1));
    for (int round = 0; round < 20 / SHRINK; round++) move_under_a_writer(memory, MIB);
}

CASE_ONCE(a_lost_write_to_initialised_data_fails_the_call) {
    static _Alignas(PAGE) char data[10][64 * PAGE] = {{1}};
    set_up();
    for (int round = 0; round < 10; round++) move_under_a_writer(data[round], sizeof data[0]);
}

CASE_ONCE(a_registered_block_can_be_reallocated) {
    const size_t size = 40 * MIB; /* above any threshold, so it is a mapping of its own */
    scif_epd_t ends[2];
    connect_to_self(ends);
    char *block = fill(malloc(size), PAGE, 1);
    off_t into = (uintptr_t)block % PAGE;
    window(ends[0], block - into, size + PAGE, 0, READ_WRITE);
    block = realloc(block, 2 * size);
    CHECK(matches(block, PAGE, 1) && matches(fill(block + 2 * size - PAGE, PAGE, 2), PAGE, 2));
    CHECK(peer_matches(ends[1], into, PAGE, 1));
}
