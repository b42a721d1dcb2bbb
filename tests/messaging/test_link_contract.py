"""What every link must do, in memory and over gRPC, from either end."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from networks import Town, eventually, in_background
from support import BANK, TELCO

from veilrank.errors import Reason, StoppedError
from veilrank.messaging.link import MAILBOX_BYTES, Halt
from veilrank.transport.memory import connect_in_memory
from veilrank.transport.stream import FRAME_BYTES

MEGABYTE = memoryview(bytes(1 << 20))


@pytest.fixture(params=["memory", "grpc from the dialer", "grpc from the listener"])
def ends(request):
    """`near` and `far` are the two ends of a link; `halt` stops the job at the near one."""
    near, far = (BANK, TELCO) if "listener" in request.param else (TELCO, BANK)

    def named(links, halt):
        return SimpleNamespace(
            near=links[near, far], far=links[far, near], halt=halt, party=near.party
        )

    if request.param == "memory":
        yield named(connect_in_memory([(near, far)], halt := Halt()), halt)
    else:
        town = Town()
        with town.linked() as links:
            yield named(links, town.halts[near.party])


def flood(link, sent):
    while True:
        link.send(MEGABYTE)
        sent.append(1)


def test_messages_of_any_size_arrive_whole_and_in_order(ends):
    random = np.random.default_rng(0)
    sizes = [1, 64, FRAME_BYTES - 1, FRAME_BYTES, FRAME_BYTES + 1, 2 * FRAME_BYTES, 40 << 20, 5]
    messages = [random.bytes(size) for size in sizes]
    sending = in_background(lambda: [ends.near.send(memoryview(m)) for m in messages])
    for message in messages:
        received = ends.far.receive()
        assert received.readonly
        assert bytes(received) == message
    sending.result()


def test_both_ends_may_fill_a_mailbox_before_either_reads(ends):
    count = MAILBOX_BYTES // len(MEGABYTE)
    for link in (ends.near, ends.far):
        for _ in range(count):
            link.send(MEGABYTE)
    for link in (ends.near, ends.far):
        assert sum(len(link.receive()) for _ in range(count)) == MAILBOX_BYTES


def test_a_sender_waits_for_a_slow_reader_and_a_halt_wakes_it(ends):
    sent = []
    flooding = in_background(flood, ends.near, sent)
    eventually(lambda: len(sent) >= 16)
    time.sleep(0.1)
    assert len(sent) <= 24
    for _ in range(40):
        ends.far.receive()
    ends.halt.trigger(ends.party, Reason.FAILED)
    assert isinstance(flooding.exception(30), StoppedError)


def test_a_halt_wakes_both_receivers_with_its_party_and_reason(ends):
    waiting = [in_background(link.receive) for link in (ends.near, ends.far)]
    ends.halt.trigger(ends.party, Reason.POLICY)
    for error in (each.exception(30) for each in waiting):
        assert (error.party, error.reason) == (ends.party, Reason.POLICY)


def test_a_halt_gets_past_full_mailboxes(ends):
    there, back = [], []
    floods = in_background(flood, ends.near, there), in_background(flood, ends.far, back)
    eventually(lambda: min(len(there), len(back)) >= 16)
    ends.halt.trigger(ends.party, Reason.BAD_INPUT)
    assert [each.exception(30).reason for each in floods] == [Reason.BAD_INPUT] * 2


def test_what_was_sent_before_a_halt_is_delivered(ends):
    ends.near.send(memoryview(b"last words"))
    ends.halt.trigger(ends.party, Reason.JOBS_DIFFER)
    assert bytes(ends.far.receive()) == b"last words"
    with pytest.raises(StoppedError):
        ends.far.receive()
    with pytest.raises(StoppedError):
        ends.near.send(memoryview(b"too late"))
