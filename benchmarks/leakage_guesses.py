"""What each role can guess from its view. A better guess may exist, so these are floors."""

import numpy as np
import polars as pl
from scipy.linalg import solve
from sklearn.metrics import roc_auc_score

from veilrank.crypto.randomized_response import flip_chance
from veilrank.learn.gradients import SLOT_BITS


def read(path):
    return pl.read_csv(path, schema_overrides={"id": pl.String})


def judge(truth, guess):
    """Return the AUC and the precision at 100. Rows are in random order, which breaks ties."""
    return roc_auc_score(truth, guess), truth[np.argsort(-guess, kind="stable")[:100]].mean()


def both_slots(packed):
    """Return gradients and hessians."""
    gradients = (packed + (1 << SLOT_BITS - 1)) >> SLOT_BITS
    return gradients, packed - (gradients << SLOT_BITS)


def who_is_a_customer(recording, customers):
    """A feature holder's guesses, the better partner's where they differ, and what to compare."""
    blind, told = [], []
    for partner in recording.partners.values():
        rarity, votes = np.zeros((2, recording.rows))
        for handle in range(len(partner.splits.columns)):
            left = partner.goes_left(handle)
            rarity -= np.log(np.where(left, left.mean(), 1 - left.mean()))
            votes += left * np.sign(left[customers].mean() - left.mean())
        blind.append(judge(customers, rarity))
        told.append(judge(customers, votes))

    in_bags, residuals, small_leaves = np.zeros((3, recording.rows))
    for vector in recording.vectors:
        if np.bitwise_count(vector.mask).sum() == recording.rows:  # a root
            in_bags += vector.values != 0
            residuals -= both_slots(vector.values)[0]
    for tree in recording.trees:
        for rows, _ in recording.leaves(tree):
            small_leaves[rows] -= np.log(max(rows.mean(), 1e-9))
    return {
        "chance": (0.5, customers.mean()),
        "ours: ciphertexts": judge(customers, recording.ciphertext_total),
        "ours: blinded rows of nodes": judge(
            customers, 1.0 * recording.blinded_bit_total[: recording.rows]
        ),
        "ours: its own splits": max(blind),
        "ours: its own splits, if told which side is better": max(told),
        "a finished model's scores": judge(customers, recording.label_holder.ranking.scores),
        "patents: nodes' rows": judge(customers, small_leaves),
        "patents: bags": judge(customers, in_bags),
        "patents: exact residuals": judge(customers, residuals),
    }


def numeric_columns(recording):
    for owner, partner in enumerate(recording.partners.values()):
        for column in np.flatnonzero(~partner.table.layout.categorical):
            if np.ptp(partner.bins(column)):
                yield owner, partner, column


def bins_from_paths(recording):
    """Return each row's mean possible bin in each numeric column, and which bins are possible.

    This is generous: the guesser is told each split's column and bins, and each bin's share.
    """
    possible = {
        (owner, column): np.ones((recording.rows, partner.table.layout.bin_counts[column]), bool)
        for owner, partner, column in numeric_columns(recording)
    }
    partners = list(recording.partners.values())
    for tree in recording.trees:
        for rows, path in recording.leaves(tree):
            for owner, handle, went_left in path:
                bins = possible.get((owner, partners[owner].splits.columns[handle]))
                if bins is not None:
                    bins[rows] &= partners[owner].left_bins(handle)[: bins.shape[1]] == went_left
    means = []
    for (owner, column), bins in possible.items():
        weights = bins * np.bincount(partners[owner].bins(column), minlength=bins.shape[1])
        means.append(weights @ np.arange(bins.shape[1]) / weights.sum(axis=1))
    return np.array(means), list(possible.values())


def bins_from_sums(recording, first_guess, possible):
    """Improve the guess by least squares on v and M v, which only a coordinator has both of."""
    packed = (vector.read(slice(0, recording.rows)) for vector in recording.vectors)
    vectors = np.array([np.array(both_slots(v), np.float32) for v in packed])
    vectors = vectors.reshape(-1, recording.rows).astype(np.float64)
    sums = np.stack(both_slots(np.concatenate(recording.sums)), axis=1).reshape(len(vectors), -1)
    layouts = [partner.table.layout for partner in recording.partners.values()]
    first_sums = np.cumsum([0, *(layout.summed.sum() for layout in layouts)])
    observed = []  # the sum over rows of v times the row's bin
    for owner, _, column in numeric_columns(recording):
        layout = layouts[owner]
        first, implied = layout.first_bins[column], layout.implied_bins[column]
        bins = np.flatnonzero(layout.summed[first : first + layout.bin_counts[column]])
        at = first_sums[owner] + layout.summed[:first].sum() + np.arange(len(bins))
        observed.append(sums[:, at] @ (bins - implied) + implied * vectors.sum(axis=1))
    gram = vectors @ vectors.T
    gram[np.diag_indices_from(gram)] += 1e-9 * gram.diagonal() + 1
    unexplained = np.array(observed).T - vectors @ first_guess.T
    guess = first_guess + solve(gram, unexplained, assume_a="pos").T @ vectors
    for own, bins in zip(guess, possible, strict=True):
        np.clip(own, bins.argmax(axis=1), bins.shape[1] - 1 - bins[:, ::-1].argmax(axis=1), own)
    return guess


def order_of_columns(recording, listed):
    """The correlation of guessed and true bins, which are quantiles: (mean, best) of columns."""
    truth = np.array([partner.bins(column) for _, partner, column in numeric_columns(recording)])
    guess, possible = bins_from_paths(recording)
    result = recording.results[next(iter(recording.partners))]
    if not result.job.has_third_party:
        guess = bins_from_sums(recording, guess, possible)

    def correlation(guessed_rows, true_rows):
        pairs = zip(guess[:, guessed_rows], truth[:, true_rows], strict=True)
        each = [np.corrcoef(g, t)[0, 1] if np.ptp(g) > 1e-9 else 0 for g, t in pairs if np.ptp(t)]
        return np.mean(each), np.max(each)

    row_of = {person: row for row, person in enumerate(recording.ids)}
    customers = np.array([row_of[person] for person in listed])
    released = [row_of[person] for person in recording.label_holder.released.ids]
    # With a third party it knows which rows are customers but not which is whom, so it pairs them
    # with its list as they come.
    taken_for = np.sort(customers) if result.job.has_third_party else customers
    return {
        "all rows, nameless": correlation(slice(None), slice(None)),
        "its own customers, by name": correlation(taken_for, customers),
        "the released people, by name": correlation(released, released),
    }


def labels_from_residuals(recording, labels, epsilon):
    """A partner's guesses at the true labels of the training rows."""
    rows, *seen = (np.concatenate(part) for part in zip(*recording.residuals, strict=True))
    training, which, epochs = np.unique(rows, return_inverse=True, return_counts=True)
    own, residuals = (np.bincount(which, values) / epochs for values in seen)
    # A residual is z - 2y, with y = -1 or 1. Its sign gives y unless the networks' sum z is beyond
    # 2 or -2, and the partner's own output tells it where that is.
    shown = residuals < 0
    for _ in range(10):
        z = residuals + np.where(shown, 2, -2)
        shown = residuals < np.polyval(np.polyfit(own, z, 1), own)
    truth, flip = labels[training], max(flip_chance(epsilon), 1e-9)
    chance_shown = (z + 2) / 4
    prior = np.clip((chance_shown - flip) / (1 - 2 * flip), 0.01, 0.99)
    evidence = np.where(shown, 1, -1) * np.log((1 - flip) / flip)
    return {
        "bound": 1 - flip,
        "balanced accuracy from residuals": (shown[truth].mean() + 1 - shown[~truth].mean()) / 2,
        "AUC of the networks' sum": roc_auc_score(truth, chance_shown),
        "AUC of both": roc_auc_score(truth, np.log(prior / (1 - prior)) + evidence),
    }
