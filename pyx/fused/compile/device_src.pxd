# The files of pyx/fused/device_src, which the build embeds as strings.
cdef extern from * nogil:
    """
    extern const char dialect_text[], entry_text[], float8_text[], fold_text[], halves_text[],
        mathematics_text[], move_text[], vocabulary_text[], walk_text[];
    """
    const char* dialect_text
    const char* entry_text
    const char* float8_text
    const char* fold_text
    const char* halves_text
    const char* mathematics_text
    const char* move_text
    const char* vocabulary_text
    const char* walk_text
