# Cython has no function attributes, so they are spelled as part of the return type.
cdef extern from *:
    """
    /* The clones are chosen before ThreadSanitizer has started, which crashes it. */
    #if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    #define PER_CPU __attribute__((target_clones("default", "avx2", "avx512f")))
    #else
    #define PER_CPU
    #endif
    """
    # Compiled once for each instruction set, and chosen when the library loads.
    ctypedef void per_cpu "PER_CPU void"
    # Always inlined, so that constant arguments leave a loop with no branch in it.
    ctypedef void specialised "__attribute__((always_inline)) void"
