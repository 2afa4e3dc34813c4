/* What libraries/odd_vendor.c refuses. */
#define ODD_BACKLOG 13
#define SPOILT_OFFSET (1L << 20) /* a write that includes this byte of the peer's windows */
