import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from veilrank.errors import ProtocolError
from veilrank.messaging import codec
from veilrank.records import Flags, Floats, Record, WordRows


class Mixed(Record):
    name: str
    key: bytes
    count: int | None
    words: tuple[WordRows, ...]
    flags: Flags
    scores: Floats


class Other(Record):
    pass


def mixed(rows=3, name="secret text", key=b"\0\xff"):
    words = np.arange(2 * rows, dtype=np.uint64).reshape(rows, 2)
    arrays = {"words": (words, words.T), "flags": np.ones(rows, bool), "scores": np.ones(rows) / 3}
    return Mixed(name=name, key=key, count=None, **arrays)


ENCODED = bytes(codec.encode(mixed()))
positions = st.integers(0, len(ENCODED) - 1)


def with_header(**changes):
    length = int.from_bytes(ENCODED[:4], "little")
    text = json.dumps(json.loads(ENCODED[4 : 4 + length]) | changes).encode()
    head = len(text).to_bytes(4, "little") + text
    return memoryview(head + bytes(-len(head) % 64) + ENCODED[-4 * 64 :])


@given(st.integers(0, 70), st.text(), st.binary())
def test_a_message_comes_back_as_it_went(rows, name, key):
    sent = mixed(rows, name, key)
    received = codec.decode(codec.encode(sent), [Other, Mixed])
    np.testing.assert_equal(dict(received), dict(sent))


@settings(max_examples=500)
@given(st.dictionaries(positions, st.integers(0, 255), min_size=1, max_size=4))
def test_changed_bytes_give_a_well_typed_message_or_a_protocol_error(changes):
    corrupted = bytearray(ENCODED)
    for position, value in changes.items():
        corrupted[position] = value
    try:
        received = codec.decode(memoryview(corrupted), [Mixed])
    except ProtocolError as error:
        assert "secret" not in str(error)
    else:
        assert Mixed.model_validate(dict(received)).scores.dtype == np.float64


@settings(max_examples=200)
@given(positions, st.binary(max_size=40))
def test_a_message_of_another_length_is_refused(cut, tail):
    for changed in (ENCODED[:cut], ENCODED + b"\0" + tail, tail):
        with pytest.raises(ProtocolError):
            codec.decode(memoryview(changed), [Mixed])


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["<u8", "|b1", "<f8", "|O", ">u8", "|V9"]),
            st.lists(st.sampled_from([0, 1, 2, 3, -1, 2**31, 2**33, 2**64]), max_size=5),
        ),
        max_size=5,
    )
)
def test_no_claimed_shape_makes_the_decoder_allocate(arrays):
    encoded = with_header(arrays=arrays)
    with suppress(ProtocolError):
        assert codec.decode(encoded, [Mixed]).scores.nbytes < len(encoded)


def test_an_unexpected_kind_and_an_oversized_header_are_refused():
    assert codec.decode(with_header(), [Mixed]).name == "secret text"
    with pytest.raises(ProtocolError, match="expected Other"):
        codec.decode(memoryview(ENCODED), [Other])
    with pytest.raises(ProtocolError, match="too large"):
        codec.decode(with_header(fields=" " * codec.MAX_HEADER_BYTES), [Mixed])
