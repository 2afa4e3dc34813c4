/* A vendor's library that calls ours, but injects errors that ours never gives. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <scif.h>

#include "../faulty_vendor.h"

#define OURS(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

static int fail(int code) {
    errno = code;
    return -1;
}

int scif_listen(scif_epd_t epd, int backlog) {
    return backlog == FAULTY_BACKLOG ? fail(EDOTDOT) : OURS(scif_listen)(epd, backlog);
}

static int is_faulty(off_t offset, size_t length) {
    return offset <= FAULTY_OFFSET && FAULTY_OFFSET < offset + (off_t)length;
}

int scif_writeto(scif_epd_t epd, off_t ours, size_t length, off_t theirs, int flags) {
    if (is_faulty(theirs, length)) return fail(EHWPOISON);
    return OURS(scif_writeto)(epd, ours, length, theirs, flags);
}

int scif_vwriteto(scif_epd_t epd, void *ours, size_t length, off_t theirs, int flags) {
    if (is_faulty(theirs, length)) return fail(EHWPOISON);
    return OURS(scif_vwriteto)(epd, ours, length, theirs, flags);
}
