"""What a job will cost, from its settings and the size of its tables alone.

Traffic follows from the protocols. The times and the memory are measured rates, for a machine
with two cores; docs/deployment.md says how close they came.
"""

from dataclasses import dataclass

from veilrank.config.job import Job
from veilrank.config.policy import most_trees
from veilrank.config.settings import Settings

LINE_BITS_PER_SECOND = 100e6
ROUND_TRIP_SECONDS = 0.04

_LATTICE_BYTES = 12  # a row of one vector
_RING = 4096
_SLOT_BITS = 48
_ALIGN_AND_RELEASE_BYTES = 50  # a row at a feature holder: its tag, position and sealed id
_ROUTING_BITS = 8  # a row of one vector: two nodes blinded, their answers and corrections
_DEEP_ROW_BYTES = 500  # a row in one epoch, both ways

_LATTICE_SECONDS = 3e-8  # a row of one vector, for each feature holder
_SUM_SECONDS = 4e-10  # a cell of one vector
_PAILLIER_SECONDS = 2e-4  # a ciphertext of a 2048-bit key
_DEEP_ROW_SECONDS = 3e-5
_START_SECONDS = 3.0
_BASE_BYTES = 330e6
_TORCH_BYTES = 400e6


@dataclass(frozen=True)
class Estimate:
    total_bytes: float  # over all links
    busiest_link_bytes: float
    compute_seconds: float
    round_trips: int
    memory_bytes: float  # at the party that asked

    @property
    def seconds_on_a_line(self) -> float:
        """With every link at LINE_BITS_PER_SECOND and ROUND_TRIP_SECONDS."""
        sending = 8 * self.busiest_link_bytes / LINE_BITS_PER_SECOND
        return max(sending, self.compute_seconds) + self.round_trips * ROUND_TRIP_SECONDS


def vectors_per_level(settings: Settings) -> list[int]:
    """A tree needs sums for its root, then for one child of each split but those of the last."""
    widest = max(1, settings.leaves // 2)
    depth = min(settings.depth, settings.leaves - 1)
    return [1, *(min(2**level, widest) for level in range(depth - 1))]


def estimate(job: Job, party: str, rows: int, columns: int, scoring: bool = False) -> Estimate:
    """`columns` is each feature holder's number. Early stopping can only make a job cheaper."""
    settings, links, trees = job.settings, len(job.partners), most_trees(job)
    in_step = settings.bags if settings.method == "pu" else 1
    levels, bins = vectors_per_level(settings), columns * settings.bins
    vectors, cells = trees * sum(levels), rows * columns * len(job.feature_holders)

    to_each = rows * vectors * _ROUTING_BITS / 8 / 2  # label holder to one feature holder
    from_each, seconds, held = rows * _ALIGN_AND_RELEASE_BYTES, _START_SECONDS, 0
    if scoring:
        from_each += int(to_each)
    elif settings.cipher == "lattice":
        to_each += _LATTICE_BYTES * (rows + _RING) * vectors
        held = _LATTICE_BYTES * _RING * bins
        from_each += held + 8 * bins * vectors
        seconds += vectors * (rows * links * _LATTICE_SECONDS + cells * _SUM_SECONDS)
    else:
        slots = settings.key_bits // _SLOT_BITS
        passes = trees // in_step * sum(-(-in_step * count // slots) for count in levels)
        to_each += settings.key_bits // 4 * rows * passes
        from_each += settings.key_bits // 4 * bins * passes
        seconds += rows * passes * _PAILLIER_SECONDS * (settings.key_bits / 2048) ** 2

    round_trips, base = 2 * len(levels) * trees // in_step, _BASE_BYTES
    if settings.method == "deep":
        epochs = 1 if scoring else settings.epochs
        to_each += rows * epochs * _DEEP_ROW_BYTES
        seconds += rows * epochs * _DEEP_ROW_SECONDS * len(job.feature_holders)
        round_trips += epochs * rows // settings.batch_size
        base += _TORCH_BYTES * (party != job.third_party)

    memory = base + rows * 100
    if party == job.coordinator:
        memory += held * len(job.feature_holders)
    if party == job.label_holder:
        memory += rows * in_step * 60
    if party in job.feature_holders:
        memory += rows * columns * 25
    total = links * (to_each + from_each)
    return Estimate(total, to_each, seconds, 0 if scoring else round_trips, memory)
