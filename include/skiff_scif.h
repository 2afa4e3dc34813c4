/* Skiff's extensions to SCIF: operations that compute at the peer. Link with -lscif.
 *
 * The conventions of scif.h apply, so a call that fails returns -1 and sets errno. `op` is a
 * skiff_op and `type` is a skiff_type. The peer's library applies each operation atomically per
 * element, and in order with the endpoint's other transfers.
 *
 * These calls have the errors of scif_writeto, and two more:
 *   EINVAL      The op or the type is unknown, or an offset or a length is not a multiple of the
 *               element's size.
 *   EOPNOTSUPP  The endpoint goes through a gateway, whose card cannot run these operations.
 */
#ifndef SKIFF_SCIF_H
#define SKIFF_SCIF_H

#include "scif.h"
#include "skiff.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Like scif_writeto and scif_vwriteto, but these compute remote = op(remote, scale * local). A NULL
 * scale means 1. */
int skiff_scif_writeto(scif_epd_t epd, off_t loffset, size_t len, off_t roffset, int flags, int op,
                       int type, const skiff_scalar *scale);
int skiff_scif_vwriteto(scif_epd_t epd, void *addr, size_t len, off_t roffset, int flags, int op,
                        int type, const skiff_scalar *scale);

/* Reduces a range at the peer, which sends back only the result. That is in the member i64, u64 or
 * f64, depending on `type`. */
int skiff_scif_reduce(scif_epd_t epd, off_t roffset, size_t len, int op, int type,
                      skiff_scalar *result);

/* Atomic operations on one element, which store its previous value in `old`. The window needs both
 * SCIF_PROT_READ and SCIF_PROT_WRITE. */
int skiff_scif_fetch_add(scif_epd_t epd, off_t roffset, int type, skiff_scalar operand,
                         skiff_scalar *old);
int skiff_scif_compare_swap(scif_epd_t epd, off_t roffset, int type, skiff_scalar expected,
                            skiff_scalar desired, skiff_scalar *old);

/* Returns the Skiff endpoint beneath a SCIF endpoint, for use with the kernels, chains and layouts
 * of skiff.h. Link with -lskiff too. It uses SCIF's offsets, and is valid until the SCIF endpoint
 * is closed. Do not close it, register windows on it or send messages on it. Returns NULL on
 * failure. It also fails with EOPNOTSUPP if another process opened the SCIF endpoint. */
skiff_endpoint *skiff_scif_endpoint(scif_epd_t epd);

#ifdef __cplusplus
}
#endif
#endif
