"""Migrates a memory object's bytes to a node, from another node or from its initial data."""
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from forwarder.opencl.client.core.callbacks cimport contexts_notify
from forwarder.opencl.client.core.channel cimport bulk_abort, flush_all, living_nodes, node_in, post
from forwarder.opencl.client.core.residency cimport Gap, create_on_node, find_gap, record_copy
from forwarder.opencl.client.core.transfers cimport transfer_init, transfer_prepare, transfer_start
from forwarder.opencl.client.core.types cimport Memory, Rpc, Transfer, Use
from forwarder.opencl.common.serialize cimport Bytes, bytes_free, bytes_view, info_add_text
from forwarder.opencl.protocol cimport (
    ADDRESS, BULK_READ, BULK_WRITE, PEER_UNREACHABLE, READY, WORKSPACE, Completion, Opcode, Request,
    request_of,
)
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.opencl cimport CL_OUT_OF_HOST_MEMORY, NODE_LOST

cdef struct Migration:
    Command* command  # holds a reference to the memory object
    Memory* root
    Gap gap
    Node* source
    Node* target
    Rpc write_rpc, read_rpc
    int outstanding, read_status, write_status
    Transfer transfer
    char* bounce


cdef Request request_for(const Migration* migration, Opcode opcode) noexcept nogil:
    """An image is not tracked by ranges, so it migrates whole."""
    cdef Request request = request_of(opcode, migration.root.context.head.handle)
    request.source.handle = migration.root.head.handle
    request.region[0] = migration.gap.end - migration.gap.start
    if migration.root.element:
        memcpy(request.region, migration.root.sides, sizeof(request.region))
    else:
        request.source.origin[0] = migration.gap.start
    return request


cdef void finish(Migration* migration, int status) noexcept nogil:
    status = status or record_copy(migration.root, migration.gap, migration.target)
    if migration.source == NULL or not migration.source.lost:  # otherwise it tries another holder
        migration.command.error = migration.command.error or status
    migration.command.migrations -= 1
    migration.root.migrating = False
    free(migration.bounce)
    free(migration)


# Through this process

cdef void start_hop(Migration* migration, Node* node, char* host, bint reading) noexcept nogil:
    cdef Request request = request_for(migration, BULK_READ)
    cdef Transfer* transfer = &migration.transfer
    transfer_init(transfer, host, reading, migration.gap.end - migration.gap.start, NULL, 0, 0)
    cdef int status = NODE_LOST if node.lost else transfer_prepare(transfer)
    if status:
        finish(migration, status)
        return
    transfer.ended, transfer.owner, transfer.rpc.urgent = hop_ended, migration, True
    transfer_start(transfer, node, &request, NULL, NULL)


cdef void hop_ended(void* owner, const Completion* completion) noexcept nogil:
    cdef Migration* migration = <Migration*>owner
    if migration.transfer.reading and completion.status == 0:
        start_hop(migration, migration.target, migration.bounce, False)
    else:
        finish(migration, completion.status)


cdef void copy_through_client(Migration* migration) noexcept nogil:
    migration.bounce = <char*>malloc(migration.gap.end - migration.gap.start)
    if migration.bounce == NULL:
        finish(migration, CL_OUT_OF_HOST_MEMORY)
    else:
        start_hop(migration, migration.source, migration.bounce, True)


# From node to node. The target reads, so a source that counts as lost cannot write there later.

cdef void side_ended(Migration* migration) noexcept nogil:
    cdef char text[SKIFF_MAX_TEXT]
    migration.outstanding -= 1
    if migration.outstanding:
        return
    if migration.write_status != PEER_UNREACHABLE or migration.source.lost:
        finish(migration, migration.write_status or migration.read_status)
        return
    # The target may be unable to reach the source at the address that we use.
    migration.target.unreachable |= migration.source.bit
    snprintf(text, sizeof(text), "the daemon at %s cannot reach the one at %s, so buffers go "
             "through this process", migration.target.address, migration.source.address)
    contexts_notify(migration.target, text)
    copy_through_client(migration)


cdef void on_target(void* owner, const Completion* completion, const char* payload) noexcept nogil:
    cdef Migration* migration = <Migration*>owner
    if completion.kind == READY:
        return
    migration.write_status = completion.status
    if completion.status:
        bulk_abort(migration.source, migration.read_rpc.id)
    side_ended(migration)


cdef void on_source(void* owner, const Completion* completion, const char* payload) noexcept nogil:
    cdef Migration* migration = <Migration*>owner
    cdef Request write = request_for(migration, BULK_WRITE)
    cdef Bytes origin = bytes_view(NULL, 0)
    if completion.kind != READY:
        migration.read_status = completion.status
        side_ended(migration)
    elif migration.target.lost:
        bulk_abort(migration.source, migration.read_rpc.id)
    elif migration.write_rpc.on_completion == NULL:
        info_add_text(&origin, ADDRESS, 0, migration.source.address)
        info_add_text(&origin, WORKSPACE, 0, migration.source.workspace)
        write.values[0] = completion.values[0]
        migration.write_rpc = Rpc(NULL, 0, True, on_target, migration)
        migration.outstanding += 1
        post(migration.target, &write, NULL, &origin, &migration.write_rpc)
        bytes_free(&origin)


cdef void start(Migration* migration) noexcept nogil:
    cdef uint64_t holders = migration.gap.holders & living_nodes()
    cdef Request read = request_for(migration, BULK_READ)
    create_on_node(&migration.root.head, migration.target)
    if not migration.gap.holders:
        start_hop(migration, migration.target, migration.root.initial_data + migration.gap.start,
                  False)
        return
    if not holders:
        finish(migration, NODE_LOST)
        return
    migration.source = node_in(holders)
    if migration.target.unreachable & migration.source.bit:
        copy_through_client(migration)
    else:
        migration.read_rpc, migration.outstanding = Rpc(NULL, 0, True, on_source, migration), 1
        post(migration.source, &read, NULL, NULL, &migration.read_rpc)


cdef bint migrate_inputs(Command* command, Node* node) noexcept nogil:
    cdef bint present = True
    cdef Memory* root
    cdef Migration* migration
    cdef Use* use
    cdef Gap gap
    cdef unsigned at
    for at in range(command.use_count):
        use = &command.uses[at]
        root = (<Memory*>use.object).root if use.access else NULL
        if root == NULL or not (root.migrating or find_gap(use, node, &gap)):
            continue
        present = False
        if root.migrating:
            continue
        migration = <Migration*>calloc(1, sizeof(Migration))
        if migration == NULL:
            command.error = CL_OUT_OF_HOST_MEMORY
            break
        migration.command, migration.target = command, node
        migration.root, migration.gap = root, gap
        command.migrations += 1
        root.migrating = True
        start(migration)
        flush_all()
    return present
