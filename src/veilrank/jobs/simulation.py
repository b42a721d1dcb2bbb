"""Every party on this machine, with the real protocol and the real encryption."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat

from veilrank.config.job import Job, Role, RoleKind
from veilrank.config.settings import Settings
from veilrank.config.table_options import TableOptions
from veilrank.config.validation import Section
from veilrank.crypto.pinned_keys import throwaway_keys
from veilrank.crypto.randomness import Randomness, digest
from veilrank.errors import InputError
from veilrank.jobs import models
from veilrank.jobs.inputs import FeatureInput, LabelInput, LabelPrivacy, LocalSource
from veilrank.jobs.results import PartyResult, by_party
from veilrank.jobs.runner import peers_of, play_all, play_for
from veilrank.messaging.link import Halt
from veilrank.protocols.session import Session, Watcher
from veilrank.storage import Archive
from veilrank.tables.binning import TableBins
from veilrank.tables.load import load_features, load_labels
from veilrank.tables.read import Source
from veilrank.transport.memory import Observer, connect_in_memory

Inputs = Mapping[Role, LabelInput | FeatureInput]


class _LabelHolderChoice(Section):
    """In a real job this stands in the label holder's own file, and has no default."""

    label_epsilon: PositiveFloat | Literal["off"] = Field(2.0)


@dataclass(frozen=True, repr=False)
class Simulation:
    """`settings` may hold the job's settings, options for reading tables, and `label_epsilon`."""

    label_holder: str
    labels: Source
    features: Mapping[str, Source]
    settings: Mapping[str, object] = field(default_factory=dict)
    model: Path | None = None
    seed: int | None = None

    def run(
        self, watcher: Watcher | None = None, observer: Observer | None = None
    ) -> dict[str, PartyResult]:
        start = time.perf_counter()
        randomness = Randomness.from_system()
        if self.seed is not None:
            randomness = Randomness(digest(b"simulation", str(self.seed).encode()))
        job, inputs = self.load(randomness.branch("label secret").key())
        halt, roles = Halt(), []
        for session in sessions_in_memory(job, randomness, halt, observer):
            if watcher and session.role.kind == "label-holder":
                session.watcher = watcher
            roles.append((session, play_for(inputs.get(session.role), self.model is not None)))
        return by_party(play_all(roles, halt), time.perf_counter() - start)

    def load(self, label_secret: bytes) -> tuple[Job, Inputs]:
        settings = dict(self.settings)
        options = TableOptions.parse(_take(settings, TableOptions))
        epsilon = _LabelHolderChoice.parse(_take(settings, _LabelHolderChoice)).label_epsilon
        label_part = self._part(self.label_holder, "label-holder")
        job = self._job(settings, options, label_part)
        exact = job.settings.case_sensitive_ids

        privacy = LabelPrivacy(None if epsilon == "off" else epsilon, label_secret)
        labels = load_labels(self.labels, options, exact)
        inputs: dict[Role, LabelInput | FeatureInput] = {
            Role("label-holder", job.label_holder): LabelInput(
                labels, model=label_part, privacy=privacy
            )
        }
        known_columns = set()
        for party, source in self.features.items():
            part = self._part(party, "feature-holder")
            kinds = part.get("bins", TableBins).kinds if part else None
            table = load_features(source, options, exact, kinds)
            inputs[Role("feature-holder", party)] = FeatureInput(LocalSource(table), model=part)
            known_columns |= {column.name for column in table.profile.columns}
        if not label_part and (unknown := set(options.categorical) - known_columns):
            raise InputError(
                f"No features file has the categorical column {min(unknown)!r}. Check its spelling."
            )
        return job, inputs

    def _part(self, party: str, kind: RoleKind) -> Archive | None:
        return models.read_part(self.model / party, kind) if self.model else None

    def _job(self, settings: dict[str, object], options: TableOptions, part: Archive | None) -> Job:
        feature_holders = tuple(self.features)
        defaults: dict[str, object] = {"method": "boost" if options.label else "pu"}
        if part:
            manifest = models.manifest_of(part)
            defaults = manifest.model_dump(include={"method", "case_sensitive_ids"})
            if set(feature_holders) == set(manifest.feature_holders):
                feature_holders = manifest.feature_holders
        parties = {"label_holder": self.label_holder, "feature_holders": feature_holders}
        return Job.parse(parties | {"settings": Settings.parse(defaults | settings)}, "the parties")


def _take(settings: dict[str, object], section: type[Section]) -> dict[str, object]:
    return {key: settings.pop(key) for key in section.model_fields if key in settings}


def sessions_in_memory(
    job: Job, randomness: Randomness, halt: Halt, observer: Observer | None = None
) -> list[Session]:
    """Return a session for every role of the job, linked in memory."""
    links = connect_in_memory(job.links, halt, observer)
    keys = throwaway_keys([role.party for role in job.roles], randomness.branch("pinned keys"))
    return [
        Session(job, role, peers_of(role, links), randomness.branch(f"role {n}"), keys[role.party])
        for n, role in enumerate(job.roles)
    ]


def party_names(labels: Path, features: Sequence[Path]) -> tuple[str, dict[str, Source]]:
    """Name each party after its file. The labels file may also be one of the features files."""

    def name_of(path: Path) -> str:
        return Path(path.absolute().name.removesuffix(".gz")).stem

    files = {name_of(labels): labels}
    named: dict[str, Source] = {}
    for path in features:
        name = name_of(path)
        if name in named or files.setdefault(name, path).resolve() != path.resolve():
            raise InputError(
                f"Two files would make a party called {name}. Give each once, with its own name."
            )
        named[name] = path
    return name_of(labels), named
