/* What libraries/faulty_vendor.c refuses. */
#define FAULTY_BACKLOG 13
#define FAULTY_OFFSET (1L << 20) /* a write that includes this byte of the peer's windows */
