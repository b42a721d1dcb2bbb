"""A party's own limits. They stand in its own file, and no job can override them."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from veilrank.config.job import Job, PartyName
from veilrank.config.settings import Method
from veilrank.config.validation import Section


class Policy(Section):
    methods: tuple[Method, ...] = Field(("pu", "boost"), description="The methods allowed.")
    max_trees: PositiveInt = Field(
        2000, description="Most trees in a run; for `pu`, over all rounds and bags."
    )
    max_depth: PositiveInt = Field(10, description="Most levels of splits in a tree.")
    recipients: tuple[PartyName, ...] | None = Field(
        None, description="Data holder: who may receive ids. If unset, the label holder alone."
    )
    min_rows: PositiveInt = Field(
        1000, description="Feature holder: the fewest people that all feature holders must share."
    )
    min_group: PositiveInt = Field(
        50, description="Feature holder: the fewest of them on the list, or in each class."
    )
    max_released: NonNegativeInt | Literal["unlimited"] = Field(
        10_000, description="Feature holder: most ids released, over all runs in the record."
    )
    allow_no_third_party: bool = Field(
        False, description="Feature holder: let the label holder play the coordinator."
    )
    allow_label_holder_columns: bool = Field(
        False, description="Feature holder: let the label holder bring columns of its own."
    )
    label_epsilon: PositiveFloat | Literal["off"] | None = Field(
        None, description="Label holder: how much `deep` may show of each label. It has no default."
    )

    @property
    def epsilon(self) -> float | None:
        return None if self.label_epsilon == "off" else self.label_epsilon

    def objections(self, job: Job, party: str, scoring: bool) -> list[str]:
        """Return all that this policy has against the job, each with the key that decides it."""
        settings, found = job.settings, []
        if settings.method not in self.methods:
            found.append(f"methods: the job uses {settings.method}, which is not listed")
        if (trees := most_trees(job)) > self.max_trees:
            found.append(f"max_trees: the job may grow {trees:,} trees, over {self.max_trees:,}")
        if settings.depth > self.max_depth:
            found.append(f"max_depth: the job's depth is {settings.depth}, over {self.max_depth}")

        if party in job.data_holders:
            allowed = (job.label_holder,) if self.recipients is None else self.recipients
            found += [
                f"recipients: the job delivers ids to {recipient}, which is not listed"
                for recipient in job.recipients
                if recipient not in allowed
            ]
        if party in job.partners:
            if not (job.has_third_party or self.allow_no_third_party):
                found.append(
                    f"allow_no_third_party: {job.label_holder} would play the coordinator, and "
                    "could work out every row's bin in each of our columns"
                )
            if job.label_holder in job.feature_holders and not self.allow_label_holder_columns:
                found.append(
                    f"allow_label_holder_columns: {job.label_holder} brings columns, so it would "
                    "know which row is whom"
                )
        trains_deep = settings.method == "deep" and not scoring
        if party == job.label_holder and trains_deep and self.label_epsilon is None:
            found.append(
                "label_epsilon: the method deep shows partners a randomised copy of our labels. "
                'Choose a number (at 1, 2 and 4, they see 73%, 88% and 98% true) or "off"'
            )
        return found


def most_trees(job: Job) -> int:
    settings = job.settings
    if settings.method == "pu":
        return settings.trees * settings.bags * settings.rounds
    return settings.trees * (2 if settings.method == "deep" and settings.blend else 1)
