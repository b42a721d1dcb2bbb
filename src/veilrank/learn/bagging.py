"""Positive-unlabelled bagging: rounds of out-of-bag scores, promoting reliable positives."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from veilrank.config.settings import Settings
from veilrank.learn.boosting import Ensemble, Sample, add_trees, tree_rules
from veilrank.learn.gradients import sigmoid
from veilrank.learn.seeds import generator
from veilrank.learn.trees import Grow
from veilrank.records import Floats, Indices, Record

NEVER = -1
AUTO_PROMOTED_SHARE = 0.02
AUTO_PROMOTED_PER_CUSTOMER = 0.5  # or a share of a million rows would swamp a short list
AUTO_WEIGHT = 5.0  # of a customer; the negatives together weigh as much as the positives


class Bagging(Record):
    """All that is needed to go on after the latest round."""

    rounds_done: int
    ensembles: tuple[Ensemble, ...]
    score_total: Floats  # over rounds, of each row's mean out-of-bag score
    promoted_in: Indices  # the round, or NEVER
    score_while_unlabelled: Floats  # in the round of its promotion, or else the latest

    def scores(self, settings: Settings) -> NDArray[np.float64]:
        if settings.ranking == "mean":
            return self.score_total / max(self.rounds_done, 1)
        lead = np.where(self.promoted_in == NEVER, 0, self.rounds_done - self.promoted_in)
        return (lead + self.score_while_unlabelled) / (self.rounds_done + 1)


def bag_rounds(
    customers: NDArray[np.bool_],
    seed: bytes,
    grow: Grow,
    settings: Settings,
    resume: Bagging | None = None,
    on_trees: Callable[[int], None] = lambda built: None,
) -> Iterator[Bagging]:
    """Yield the state at the start and after each round."""
    rows, rules = len(customers), tree_rules(settings)
    state = resume or Bagging(
        rounds_done=0,
        ensembles=(),
        score_total=np.zeros(rows),
        promoted_in=np.full(rows, NEVER, np.int32),
        score_while_unlabelled=np.zeros(rows),
    )
    yield state
    for round_number in range(state.rounds_done, settings.rounds):
        promoted = state.promoted_in != NEVER
        bags = draw_bags(customers, promoted, settings, generator(seed, "bags", round_number))
        fits = [bag.start() for bag in bags]
        for tree in range(settings.trees):
            fits = add_trees(fits, bags, grow, rules, settings.learning_rate)
            on_trees((round_number * settings.trees + tree + 1) * settings.bags)

        total, votes = np.zeros(rows), np.zeros(rows, np.uint8)
        for bag, fit in zip(bags, fits, strict=True):
            counts = (bag.weights == 0) | customers
            total += sigmoid(fit.margins) * counts
            votes += counts
        scores = total / votes
        state = Bagging(
            rounds_done=round_number + 1,
            ensembles=(*state.ensembles, *(fit.ensemble for fit in fits)),
            score_total=state.score_total + scores,
            promoted_in=_promote(state, scores, customers, settings),
            score_while_unlabelled=np.where(promoted, state.score_while_unlabelled, scores),
        )
        yield state


def draw_bags(
    customers: NDArray[np.bool_],
    promoted: NDArray[np.bool_],
    settings: Settings,
    random: np.random.Generator,
) -> list[Sample]:
    """Draw each bag's negatives, so that every row but a customer is left out of some bag."""
    rows, positive = len(customers), customers | promoted
    unlabelled = np.flatnonzero(~positive)
    left_out_of = random.integers(settings.bags, size=rows, dtype=np.uint8)
    # Two rows that different bags leave out ensure that every bag has a negative.
    first_two = random.choice(unlabelled, 2, replace=False)
    left_out_of[first_two] = random.choice(settings.bags, 2, replace=False)
    bags = []
    for bag in range(settings.bags):
        allowed = left_out_of != bag
        positives = customers | (promoted & allowed)
        pool = allowed & ~positive
        if settings.negatives == "auto":
            chance = min(1.0, 0.5 * settings.bags / (settings.bags - 1))
            drawn = pool & (random.random(rows, np.float32) < chance)
            draws = (drawn if drawn.any() else pool).astype(np.float32)
            positive_weight = AUTO_WEIGHT
        else:
            count = max(1, round(settings.negatives * positives.sum()))
            members = np.flatnonzero(pool)
            draws = np.zeros(rows, np.float32)
            draws[members] = random.multinomial(count, np.full(len(members), 1 / len(members)))
            positive_weight = settings.negatives
        weights = draws * np.float32(positive_weight * positives.sum() / draws.sum(dtype=float))
        weights[positives] = positive_weight
        bags.append(Sample(positive, weights, random.bytes(32)))
    return bags


def _promote(
    state: Bagging, scores: NDArray[np.float64], customers: NDArray[np.bool_], settings: Settings
) -> NDArray[np.int32]:
    unlabelled = np.flatnonzero(~customers & (state.promoted_in == NEVER))
    if settings.promote == "auto":
        share = AUTO_PROMOTED_SHARE * len(unlabelled)
        wanted = min(share, AUTO_PROMOTED_PER_CUSTOMER * int(customers.sum()))
    else:
        wanted = settings.promote * len(unlabelled)
    count = min(round(wanted), len(unlabelled) - 2)  # the next round needs negatives
    promoted_in = state.promoted_in.copy()
    promoted_in[unlabelled[top_rows(scores[unlabelled], count)]] = state.rounds_done
    return promoted_in


def top_rows(scores: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Return the indices of the best scores, best first, and the earlier of two equals first."""
    if count <= 0:
        return np.zeros(0, np.intp)
    cut = max(len(scores) - count, 0)
    contenders = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]
