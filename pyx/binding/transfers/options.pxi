# The options of a write or a read that become its flags.

cdef inline bint parse_truth(object value, str name, str remedy) except -1:
    if likely(value is False) or value is True:
        return value is True
    if not isinstance(value, (int, np.integer, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}; {remedy}")
    return value


cdef inline int read_flags(object narrow) except -1:
    remedy = "the two arrays' dtypes say what is converted"
    return SKIFF_NARROW if parse_truth(narrow, "narrow", remedy) else 0


cdef inline int write_flags(object notify, object narrow) except -1:
    if likely(notify is False and narrow is False):
        return 0
    remedy = "it adds one notification to the window that is written, and tag= gives that a number"
    return read_flags(narrow) | (SKIFF_NOTIFY if parse_truth(notify, "notify", remedy) else 0)


cdef int set_tag(skiff_transfer* transfer, object tag) except -1:
    if tag is None:
        return 0
    if not transfer.flags & SKIFF_NOTIFY:
        raise ValueError("only a notification carries a tag; pass notify=True too")
    if isinstance(tag, (bool, np.bool_)):
        raise TypeError(f"tag takes integers, not {tag!r}")
    transfer.tag = bounded(tag, "tag", 0, UINT64_MAX)
    transfer.flags |= SKIFF_TAGGED
