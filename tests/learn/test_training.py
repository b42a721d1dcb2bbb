import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_trees import plain_grower, unpack

from veilrank.config.settings import Settings
from veilrank.learn.bagging import NEVER, bag_rounds, draw_bags, top_rows
from veilrank.learn.bins import BinnedColumn
from veilrank.learn.boosting import Sample, boost, hold_out, tree_rules
from veilrank.learn.bundles import bundle
from veilrank.learn.gradients import SLOT_LIMIT, cross_entropy_gradients, quantise


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.integers(1, 7, (4, rows), dtype=np.uint8)
    columns = [BinnedColumn.of(bins, 7, False) for bins in x]
    labels = random.logistic(size=rows) < x[0] * 0.8 + (x[1] > 3) * (x[2] - 3.0) - 4
    return x, labels, plain_grower(columns, bundle(columns, rows).layout)


@given(st.integers(1, 50_000), st.sampled_from([1e-12, 1, 1e12]), st.integers(0))
def test_quantised_sums_fit_their_slots_and_stay_close(rows, weight, seed):
    random = np.random.default_rng(seed)
    margins, weights = (10 * random.standard_normal((2, rows))).astype(np.float32)
    labels = random.random(rows) < 0.3
    exact = cross_entropy_gradients(margins, labels, np.abs(weights) * np.float32(weight))
    quantised = quantise(*exact, random)
    units = quantised.gradient_unit, quantised.hessian_unit
    for integers, values, unit in zip(unpack(quantised.packed), exact, units, strict=True):
        assert np.abs(integers).sum() <= SLOT_LIMIT
        assert np.abs(integers - values.astype(float) / unit).max() < 1
        assert abs(integers.sum() - values.sum(dtype=float) / unit) < 3 * np.sqrt(rows) + 1


def test_boosting_equals_lightgbm():
    # With a large l2, LightGBM skips columns that could not split the parent, and we do not.
    x, labels, grow = table(3000)
    shape = {"trees": 8, "leaves": 6, "depth": 4, "learning_rate": 0.3, "l2": 0.1}
    settings = Settings.parse(shape | {"method": "boost", "column_fraction": 1, "min_hessian": 1})
    sample = Sample(labels, np.ones(3000, np.float32), b"seed")
    *_, ours = boost(sample, np.zeros(3000, bool), grow, tree_rules(settings), settings)
    theirs = {"num_leaves": 6, "max_depth": 4, "learning_rate": 0.3, "lambda_l2": 0.1}
    theirs |= {"min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 1, "num_threads": 1, "verbose": -1}
    model = lightgbm.train(theirs | {"objective": "binary"}, lightgbm.Dataset(x.T * 1.0, labels), 8)
    np.testing.assert_allclose(
        ours.best.margins, model.predict(x.T * 1.0, raw_score=True), atol=1e-4
    )


def test_noise_stops_early_and_keeps_the_best_trees():
    _, _, grow = table(600)
    labels = np.random.default_rng(1).random(600) < 0.5
    held = hold_out([labels, ~labels], 0.3, b"seed")
    settings = Settings.parse({"method": "boost", "patience": 3, "depth": 2, "learning_rate": 1})
    sample = Sample(labels, (~held).astype(np.float32), b"seed")
    *_, last = boost(sample, held, grow, tree_rules(settings), settings)
    kept = len(last.best.ensemble.trees)
    assert kept == np.argmin(last.validation_losses) + 1
    assert len(last.latest.ensemble.trees) == kept + 3


@given(
    st.integers(1, 300),
    st.integers(2, 300),
    st.integers(2, 10),
    st.sampled_from(["auto", 0.5, 1, 50]),
    st.integers(0),
)
def test_every_bag_is_balanced_and_every_row_is_left_out_of_one(listed, others, bags, ratio, seed):
    row = np.arange(listed + others + 5)
    customers, promoted = row < listed, row >= listed + others
    settings = Settings.parse({"bags": bags, "negatives": ratio})
    drawn = draw_bags(customers, promoted, settings, np.random.default_rng(seed))
    weights = np.array([bag.weights for bag in drawn])
    assert (weights[:, customers] > 0).all()
    assert (weights[:, ~customers] == 0).any(axis=0).all()
    for bag in drawn:
        positives, negatives = bag.weights[bag.labels].sum(), bag.weights[~bag.labels].sum()
        assert positives == pytest.approx(negatives, rel=1e-4)


def test_the_papers_settings_rank_by_order_of_promotion():
    _, labels, grow = table(1000)
    customers = labels & (np.arange(1000) % 4 == 0)
    paper = {"negatives": 1, "promote": 0.02, "ranking": "promotion"}
    settings = Settings.parse(paper | {"rounds": 3, "bags": 3, "trees": 2, "depth": 2})
    *_, last = bag_rounds(customers, b"seed", grow, settings)
    order = np.flatnonzero(~customers)[top_rows(last.scores(settings)[~customers], 1000)]
    expected, left = [], (~customers).sum()
    for round_number in range(3):
        expected += [round_number] * round(0.02 * (left - len(expected)))
    assert last.promoted_in[order].tolist() == expected + [NEVER] * (left - len(expected))
    assert labels[order[: len(expected)]].mean() > 2 * labels[~customers].mean()


@given(st.lists(st.integers(0, 5), min_size=1), st.integers(0, 60))
def test_top_rows_equal_a_stable_sort(scores, count):
    plain = sorted(range(len(scores)), key=lambda row: -scores[row])[:count]
    assert top_rows(np.array(scores, float), count).tolist() == plain
