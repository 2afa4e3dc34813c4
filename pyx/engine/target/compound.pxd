# Checks a vectored request against each of its windows, and turns its segments' starts into
# addresses. It needs the endpoint's lock. The caller drops `compound`, even after a failure.
from pyx.engine.core.types cimport Endpoint, Window
from pyx.engine.core.wire cimport Frame
from pyx.memory.layout cimport Layout
from pyx.memory.span cimport Span
cdef extern int compound_bind(Endpoint* ep, const Frame* frame, Layout* layout, Window** compound,
                              Span* target) noexcept nogil
