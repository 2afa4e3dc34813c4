"""Cases written for direct connections, which must not notice a gateway.

Left out are those that look at a window without a message, fence or signal since the peer wrote it.
"""

import pytest

from gateway.running import check_case, shared_library

# Who is behind the gateway. Both ends of a CASE's connections are its first process.
FIRST, SECOND = ("SKIFF_SCIF_GATEWAY",), ("TEST_CHILD_GATEWAY",)
PLACES = {"first": FIRST, "second": SECOND, "both": FIRST + SECOND}

CASES = {
    "connections.c": {
        "calls_in_the_wrong_state": ["first"],
        "the_backlog_is_exact": ["first"],
        "readiness_follows_the_stream": ["first"],
        "success_leaves_errno_alone": ["first"],
        "close_wakes_a_blocked_thread": ["first"],
        "a_signal_interrupts_a_wait": ["first"],
        "a_restarting_signal_does_not_end_recv": ["first"],
        "connections_leak_no_descriptors": ["first"],
    },
    "messages.c": {
        "bytes_form_a_stream": ["both"],
        "bad_arguments": ["first"],
        "close_loses_no_message": ["both"],
        "exit_loses_no_message": ["both"],
        "a_dead_peer_ends_a_wait": ["first"],
        "concurrent_calls_do_not_interleave": ["both"],
    },
    "transfers.c": {
        "every_flag_size_and_alignment": ["first"],
        "a_range_crosses_adjacent_windows": ["both"],
        "a_refused_transfer_moves_nothing": ["first"],
        "an_ordered_write_lands_its_last_line_last": ["first", "second"],
        "a_message_follows_the_writes_before_it": ["both"],
        "a_peer_mark_covers_the_peers_writes": ["first"],
        "unregister_lets_the_peers_writes_finish": ["first"],
        "unregister_lets_our_writes_finish": ["second"],
        "close_lets_the_peers_writes_finish": ["first"],
        "close_lets_our_writes_finish": ["second"],
        "a_signal_follows_our_writes": ["both"],
        "a_signal_follows_the_peers_writes": ["both"],
        "a_signal_goes_to_the_side_its_flags_select": ["first"],
        "fences_check_their_arguments": ["first"],
        "threads_on_both_sides_share_an_endpoint": ["both"],
    },
    "windows.c": {
        "register_checks_its_arguments": ["first"],
        "automatic_offsets_fit_first": ["first"],
        "unregister_takes_whole_windows": ["first"],
    },
}


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    return shared_library("preload", tmp_path_factory.mktemp("preload"))


@pytest.mark.parametrize(
    ("source", "name", "place"),
    [
        (source, name, place)
        for source, cases in CASES.items()
        for name, places in cases.items()
        for place in places
    ],
)
def test_case(source, name, place, address, preload):
    placing = dict.fromkeys(PLACES[place], address)
    check_case(f"../{source}", name, LD_PRELOAD=preload, TEST_SHRINK=8, **placing)
