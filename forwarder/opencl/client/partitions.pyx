"""Sub-devices. The node is asked how many there would be, and then to make them."""
from libc.stdint cimport intptr_t, uint32_t
from libc.string cimport memcpy, memset

from forwarder.opencl.cl cimport *
from forwarder.opencl.client.devices cimport device_describe, device_new
from forwarder.opencl.client.exchange cimport Question, ask_finish, ask_start
from forwarder.opencl.client.model cimport Device
from forwarder.opencl.client.objects cimport check, drop, take_turn
from forwarder.opencl.common.records cimport (
    Bytes, Fact, bytes_add, bytes_at, bytes_free, fact_bytes, facts_add, facts_find,
)
from forwarder.opencl.protocol cimport FACTS, PARTITION, PROPERTIES, SLOTS, Order, order_of


cdef int ask_to_partition(Device* device, const intptr_t* properties, Device** parts,
                          unsigned count, Question* question) noexcept nogil:
    cdef Order order = order_of(PARTITION, 0)
    cdef Bytes tail = bytes_at(NULL, 0)
    cdef size_t length = 2, at  # less the last zero
    if properties[0] == CL_DEVICE_PARTITION_BY_COUNTS:
        while properties[length - 1] != 0:
            length += 1
    elif properties[0] not in (CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN):
        length = 1
    # The zeros after them cover a program that ends a list of counts with just one.
    cdef Fact* fact = facts_add(&tail, PROPERTIES, 0, NULL, (length + 2) * sizeof(intptr_t))
    if fact != NULL:
        memset(fact_bytes(fact), 0, fact.size)
        memcpy(fact_bytes(fact), properties, length * sizeof(intptr_t))
    fact = facts_add(&tail, SLOTS, 0, NULL, count * sizeof(uint32_t))
    for at in range(<size_t>count if fact != NULL else 0):
        (<uint32_t*>fact_bytes(fact))[at] = parts[at].head.slot
    order.source.slot = device.head.slot
    ask_start(device.node, order, &tail, question)
    bytes_free(&tail)
    return ask_finish(question)


cdef int make_parts(Device* device, const intptr_t* properties, Device** parts,
                    unsigned count) noexcept nogil:
    cdef Question question
    cdef const Fact* facts
    cdef int status = 0
    cdef unsigned at
    question.reply = bytes_at(NULL, 0)
    for at in range(count):
        parts[at] = device_new(device.node, device)
        status = status if parts[at] != NULL else CL_OUT_OF_HOST_MEMORY
    status = status or ask_to_partition(device, properties, parts, count, &question)
    for at in range(count):
        facts = facts_find(&question.reply, FACTS, at)
        if status:
            drop(parts[at])
        elif facts != NULL:
            bytes_add(&parts[at].facts, fact_bytes(facts), facts.size)
            device_describe(parts[at])
    bytes_free(&question.reply)
    return status


cdef public int icd_CreateSubDevices(Device* device, const intptr_t* properties, unsigned capacity,
                                     Device** parts, unsigned* given) noexcept nogil:
    take_turn()
    cdef Question question
    if check(device, A_DEVICE) or properties == NULL:
        return check(device, A_DEVICE) or CL_INVALID_VALUE
    cdef int status = ask_to_partition(device, properties, NULL, 0, &question)
    bytes_free(&question.reply)
    if status == 0 and parts != NULL:
        status = (make_parts(device, properties, parts, question.values[0])
                  if capacity >= question.values[0] else CL_INVALID_VALUE)
    if status == 0 and given != NULL:
        given[0] = question.values[0]
    return status
