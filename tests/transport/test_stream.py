from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from veilrank.messaging.link import Halt
from veilrank.transport import stream
from veilrank.transport.stream import HEAD, StreamLink


def frames_of(messages):
    link = StreamLink("a", "b", "ab", Halt())
    for message in messages:
        link.send(memoryview(message))
    link.close()
    return list(link.frames())


@given(st.lists(st.integers(1, 250), max_size=12))
def test_messages_of_any_lengths_come_through_frames_of_bounded_length(lengths):
    messages = [bytes((n + i) % 256 for i in range(length)) for n, length in enumerate(lengths)]
    with patch.object(stream, "FRAME_BYTES", 100):
        frames = frames_of(messages)
    assert max(map(len, frames)) <= HEAD.size + 100
    link = StreamLink("b", "a", "ab", halt := Halt())
    link.read(frames)
    assert [bytes(link.receive()) for _ in messages] == messages
    assert halt.cause is None


def test_messages_that_wait_together_share_a_frame():
    data, _bye = frames_of([b"x"] * 3)
    assert len(data) == 3 * (HEAD.size + 1)
