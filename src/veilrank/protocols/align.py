"""Finding the people whom all feature holders share, without showing ids to anyone.

1. The label holder draws a key and sends it to the feature holders. The coordinator never sees it.
2. Every data holder sends the coordinator the keyed tags of its ids and of its opt-outs, sorted.
   The label holder sends one list for each group of people that training treats alike.
3. The coordinator intersects the feature holders' lists, draws a random order of the rows, and
   refuses if the rows or a class are fewer than a feature holder demands.
4. Each feature holder gets the row of each of its own tags. The label holder gets each row's group.

A feature holder learns which of its ids are rows, whatever the label holder's list is.
The label holder learns how many of its people matched, but not which, nor which row is whom.
The coordinator learns the lists' sizes and overlaps, and each nameless row's group.
"""

from dataclasses import dataclass

import numpy as np

from veilrank.crypto import tags
from veilrank.crypto.texts import Texts
from veilrank.errors import ProtocolError, Reason, refusal
from veilrank.messaging.peer import broadcast
from veilrank.protocols.session import Session
from veilrank.records import Flags, Indices, Octets, Record, WordRows

CANDIDATE = 0  # the group of a row that the label holder did not list; its own groups count from 1


@dataclass(frozen=True, repr=False)
class Group:
    ids: Texts
    true_class: int  # groups of one class count together towards the smallest size allowed


class TagKey(Record):
    key: bytes


class FeatureTags(Record):
    tags: WordRows
    opt_outs: WordRows
    min_rows: int
    min_group: int


class LabelTags(Record):
    groups: tuple[WordRows, ...]
    true_classes: tuple[int, ...]
    opt_outs: WordRows


class Positions(Record):
    row_of_tag: Indices  # -1 for a person whom not all share


class RowGroups(Record):
    groups: Octets


class OwnRows(Record):
    """What a feature holder keeps: for each row, the index of that person in its own table."""

    indices: Indices


class Releasable(Record):
    """What the coordinator keeps: the candidates who are on no opt-out list."""

    rows: Flags


def as_label_holder(session: Session, groups: list[Group], opt_outs: Texts) -> RowGroups:
    key = session.randomness.branch("tag key").key()
    broadcast(session.feature_holders, TagKey(key=key))  # 1
    session.coordinator.send(  # 2
        LabelTags(
            groups=tuple(tags.sorted_tags(group.ids, key) for group in groups),
            true_classes=tuple(group.true_class for group in groups),
            opt_outs=tags.sorted_tags(opt_outs, key),
        )
    )
    return session.coordinator.receive(RowGroups)  # 4


def as_feature_holder(session: Session, ids: Texts, opt_outs: Texts) -> OwnRows:
    key = session.label_holder.receive(TagKey).key  # 1
    own_tags = tags.tags_of(ids, key)
    order = tags.sorting_order(own_tags)
    session.coordinator.send(  # 2
        FeatureTags(
            tags=own_tags.take(order, axis=0),
            opt_outs=tags.sorted_tags(opt_outs, key),
            min_rows=session.steward.min_rows,
            min_group=session.steward.min_group,
        )
    )
    row_of_tag = session.coordinator.receive(Positions).row_of_tag  # 4
    shared = row_of_tag >= 0
    indices = np.full(shared.sum(), -1, np.int32)
    if len(row_of_tag) == len(ids) and row_of_tag.max() < len(indices):
        indices[row_of_tag[shared]] = order[shared]
    if not len(indices) or indices.min() < 0:
        raise ProtocolError("The coordinator's positions are not an order of our rows.")
    return OwnRows(indices=indices)


def as_coordinator(session: Session, scoring: bool) -> Releasable:
    offers = [peer.receive(FeatureTags) for peer in session.feature_holders]  # 2
    listed = session.label_holder.receive(LabelTags)
    opt_outs = [listed.opt_outs, *(offer.opt_outs for offer in offers)]
    if any(t.shape[1] != 2 for t in (*listed.groups, *opt_outs, *(o.tags for o in offers))):
        raise ProtocolError("A tag is not 128 bits long.")

    shared = offers[0].tags  # 3
    for offer in offers[1:]:
        shared = shared.compress(tags.locate(shared, offer.tags) >= 0, axis=0)
    if len(shared) < max(1, *(offer.min_rows for offer in offers)):
        raise refusal(Reason.FEW_ROWS if len(shared) else Reason.NO_OVERLAP)
    # In tag order, the label holder could find the row of any id that it guesses.
    row_of_shared = np.append(session.randomness.branch("order").permutation(len(shared)), -1)

    def rows_of(some_tags: tags.Tags) -> Indices:
        return row_of_shared[tags.locate(some_tags, shared)].astype(np.int32)

    groups = np.full(len(shared), CANDIDATE, np.uint8)
    for number, group in enumerate(listed.groups, 1):
        rows = rows_of(group)
        groups[rows[rows >= 0]] = number
    min_group = max(offer.min_group for offer in offers)
    check_class_sizes(groups, listed.true_classes, min_group, scoring)

    for peer, offer in zip(session.feature_holders, offers, strict=True):  # 4
        peer.send(Positions(row_of_tag=rows_of(offer.tags)))
    session.label_holder.send(RowGroups(groups=groups))

    releasable = groups == CANDIDATE
    for rows in map(rows_of, opt_outs):
        releasable[rows[rows >= 0]] = False
    return Releasable(rows=releasable)


def check_class_sizes(
    groups: Octets, true_classes: tuple[int, ...], min_group: int, scoring: bool
) -> None:
    """A tiny class would single its people out. New rows to score may hold no customer at all."""
    group_sizes = np.bincount(groups, minlength=len(true_classes) + 1)[1:]
    if not group_sizes.any():
        if not scoring:
            raise refusal(Reason.NO_LABELS_MATCH)
    elif np.bincount(true_classes, group_sizes).min() < max(min_group, 1):
        raise refusal(Reason.SMALL_GROUP)
