"""The greetings and the short messages by which ranks find each other and share bad news."""
from libc.errno cimport EAFNOSUPPORT, EPROTO, ETIMEDOUT
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, memset

from pyx.base.errors cimport fail, last_error
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.hosts cimport with_port_of
from pyx.group.model cimport FOR_CONTROL, REFUSAL, WORD_TEXT
from pyx.group.patience cimport goes_on, slice_of
from pyx.includes.api cimport (
    skiff_close, skiff_connect_start, skiff_describe, skiff_endpoint_info, skiff_listen,
    skiff_options, skiff_recv, skiff_send, skiff_shutdown,
)


cdef extern from *:
    const char* MARK '"skiff group 1\\0\\0"'

cdef const double GRACE = 1


cdef skiff_options options_of(const Group* group, Purpose purpose) noexcept nogil:
    settings = group.control_settings if purpose == FOR_CONTROL else group.settings
    return skiff_options(sizeof(skiff_options), 0, settings, 0, -1, NULL, 0)


cdef int group_listen(const Group* group, const char* address, Purpose purpose,
                      skiff_listener** listener) noexcept nogil:
    cdef skiff_options options = options_of(group, purpose)
    cdef char wildcard[ADDRESS_TEXT]
    if address[0] != c'*' or address[1] != c':':
        return skiff_listen(address, &options, listener)
    with_port_of("[::]:0", address, wildcard)
    cdef int result = skiff_listen(wildcard, &options, listener)
    if result == -EAFNOSUPPORT:
        with_port_of("0.0.0.0:0", address, wildcard)
        return skiff_listen(wildcard, &options, listener)
    return result


cdef int group_dial(const Group* group, const char* address, Purpose purpose, uint64_t name,
                    skiff_endpoint** link) noexcept nogil:
    cdef skiff_options options = options_of(group, purpose)
    cdef Hello hello
    memcpy(hello.mark, MARK, sizeof(hello.mark))
    hello.job, hello.name = group.job, name
    hello.rank, hello.size = group.rank, group.size
    hello.purpose, hello.caller = purpose, group.caller
    options.greeting, options.greeting_length = &hello, sizeof(hello)
    return skiff_connect_start(address, &options, link)


cdef bint hello_of(const Group* group, skiff_endpoint* link, Hello* hello) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size, hello.name = sizeof(info), 0
    if skiff_describe(link, &info) < 0 or info.greeting_length != sizeof(Hello):
        return False
    memcpy(hello, info.greeting, sizeof(Hello))
    if memcmp(hello.mark, MARK, sizeof(hello.mark)) != 0:
        return False
    if hello.purpose != <unsigned>FOR_CONTROL:
        return hello.name == group.name
    if hello.name:
        return hello.name in (group.name, group.job)
    return hello.job == group.job or hello.job == 0 or group.job == 0


cdef int word_send(skiff_endpoint* link, WordKind kind, int code, uint64_t calls,
                   const char* text) noexcept nogil:
    cdef Word word
    memset(&word, 0, sizeof(word))
    word.kind, word.code, word.calls = kind, code, calls
    snprintf(word.text, WORD_TEXT, "%.*s", WORD_TEXT - 1, text)
    return skiff_send(link, &word, sizeof(word), GRACE)


cdef int word_take(skiff_endpoint* link, Word* word, double timeout) noexcept nogil:
    cdef uint64_t length = 0
    cdef int result = skiff_recv(link, word, sizeof(Word), timeout, &length)
    word.text[WORD_TEXT - 1] = 0
    return result or (0 if length == sizeof(Word) else fail(EPROTO, "a rank broke the protocol"))


cdef int word_await(const CancelCheck* patience, skiff_endpoint* link, WordKind kind,
                    Word* word) noexcept nogil:
    cdef int result = word_take(link, word, slice_of(patience))
    while goes_on(patience, &result):
        result = word_take(link, word, slice_of(patience))
    if result == 0 and word.kind == <unsigned>REFUSAL:
        return fail(word.code if word.code > 0 else EPROTO, "%s", word.text)
    return result or (0 if word.kind == <unsigned>kind
                      else fail(EPROTO, "a rank broke the protocol"))


cdef void link_drop(skiff_endpoint* link) noexcept nogil:
    cdef char kept[WORD_TEXT]
    snprintf(kept, sizeof(kept), "%.*s", WORD_TEXT - 1, last_error())
    skiff_shutdown(link, GRACE)
    skiff_close(link)
    fail(ETIMEDOUT, "%s", kept)
