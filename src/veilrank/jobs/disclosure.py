"""What a job lets each other party learn from one party, in plain sentences.

These follow the table in docs/security.md. "Our" and "we" are the party that is told.
"""

import math

from veilrank.config.job import Job


def disclosures(
    job: Job, party: str, scoring: bool, label_epsilon: float | None = None
) -> dict[str, list[str]]:
    """Return sentences for each other party. Only the label holder knows `label_epsilon`."""
    told: dict[str, list[str]] = {}
    for other in dict.fromkeys([*job.data_holders, job.coordinator]):
        if other == party:
            continue
        sentences = []
        if party == job.label_holder and other in job.feature_holders:
            sentences += _labels_to_feature_holder(job, other, scoring, label_epsilon)
        if party == job.label_holder and other == job.coordinator:
            sentences += _labels_to_coordinator(scoring)
        if party in job.feature_holders and other == job.label_holder:
            sentences += _features_to_label_holder(job, scoring)
        if party in job.feature_holders and other in job.feature_holders:
            sentences += _features_to_feature_holder(job, party, other, scoring)
        if party in job.feature_holders and other == job.coordinator:
            sentences += _features_to_coordinator(job, scoring)
        told[other] = sentences or ["Nothing: we bring no data to this job."]
    return told


def _labels_to_feature_holder(
    job: Job, other: str, scoring: bool, epsilon: float | None
) -> list[str]:
    if scoring:
        sentences = ["Which of its own splits the model uses, and at what level."]
    else:
        sentences = [
            "The splits on its own columns, with their levels and each column's total gain, and "
            "so roughly who resembles our customers.",
            "How many trees and nodes are built.",
        ]
    if job.settings.method == "deep" and not scoring:
        sentences += _deep_training(job, epsilon)
    if not job.has_third_party:
        sentences.append("How many ids we bring, rounded up to a power of two.")
    if other in job.recipients:
        sentences.append(
            "The released people, with their ranks and scores. It can take lookalikes that are "
            "missing from them for our customers."
        )
    else:
        sentences.append("How many ids are released, but not which.")
    return sentences


def _deep_training(job: Job, epsilon: float | None) -> list[str]:
    if epsilon is None:
        labels = "The true label of each of those people, because label_epsilon is off."
    else:
        labels = (
            f"A randomised label for each of those people, which is the true one for "
            f"{1 / (1 + math.exp(-epsilon)):.0%} of them (epsilon {epsilon:g})."
        )
    sentences = [
        "Which of its people we have labelled, since it sees which rows train and which "
        "validate. Epsilon does not cover this.",
        labels,
        "An embedding of each training row's leaves in the teacher trees.",
    ]
    if job.settings.blend:
        sentences.append(
            "Its splits in the blend's trees, from the true labels. Epsilon does not cover those."
        )
    return sentences


def _labels_to_coordinator(scoring: bool) -> list[str]:
    sentences = ["How many ids and opt-outs we bring, and how many of them each partner has."]
    if scoring:
        sentences.append("Which nameless rows are on our list, and who owns each level's splits.")
    else:
        sentences += [
            "Each nameless row's group: on our list or not, or its label.",
            "Sums of gradients in nameless bins, hence the classes' shares there, and the shapes "
            "of the trees.",
        ]
    return [*sentences, "Which nameless rows rank best, in order."]


def _features_to_label_holder(job: Job, scoring: bool) -> list[str]:
    named = job.label_holder in job.feature_holders or not job.has_third_party
    if job.label_holder in job.feature_holders:
        sentences = ["Which of its own people we have too, and which row each of them is."]
    elif named:
        sentences = [
            "For every id that it lists, whether that person is shared, and which row they are. "
            "No smallest list can be enforced."
        ]
    else:
        sentences = ["How many people are shared and how many of its own matched, but not which."]
    whose = "each row's" if named else "each nameless row's"
    sentences.append(
        f"Which way {whose} path goes at our splits, hence its rough rank in the columns that "
        "are used most. It gets no column name or threshold."
    )
    if job.settings.method == "deep":
        sentences.append(
            f"The sum of the partners' network outputs in {whose} score. With one partner, that "
            "is its own output."
        )
        if job.label_holder in job.feature_holders and not scoring:
            sentences.append("The same sum for each training row, in every batch.")
    if not (job.has_third_party or scoring):
        sentences.append(
            "It holds both the gradients and their sums, so it can solve for each row's bin in "
            "each of our nameless columns, also for the people that it can name."
        )
    if job.label_holder in job.recipients:
        sentences.append("The ids of the released people, each of which names its row.")
    if job.has_third_party:
        return [*sentences, "Which of the best rows were withheld as opt-outs, and the lowest cap."]
    return [*sentences, "Which rows are on our opt-out list, also among the people it can name."]


def _features_to_feature_holder(job: Job, party: str, other: str, scoring: bool) -> list[str]:
    if other == job.label_holder:
        return []  # it learns more as the label holder
    sentences = ["Which of its people all feature holders have, and so that we have them."]
    if party == job.label_holder:
        sentences.append("Since we bring columns too, it knows that all of those are our people.")
    if job.settings.method == "deep" and not scoring:
        sentences.append(
            "For each training row, the sum of the other parties' network outputs. With two "
            "feature holders, those are ours alone."
        )
    return sentences


def _features_to_coordinator(job: Job, scoring: bool) -> list[str]:
    sentences = ["How many ids and opt-outs we bring, the overlaps' sizes, and our limits."]
    if job.has_third_party:
        sentences.append("Which nameless rows opted out, and roughly how long the longest id is.")
    if not scoring:
        sentences.append(
            "For each nameless column: its number of bins, whether it is categorical, its most "
            "frequent and its empty bins, and the sums of gradients in each bin."
        )
    return sentences
