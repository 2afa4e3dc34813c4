/* Reads a node or a port from the command line. */
#ifndef NUMBER_H
#define NUMBER_H

#include <err.h>
#include <stdint.h>
#include <stdlib.h>

static inline uint16_t parse_number(const char *text) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (end == text || *end || value > UINT16_MAX) errx(2, "'%s' is not from 0 to 65535", text);
    return value;
}

#endif
