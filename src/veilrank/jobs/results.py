"""One party's results, gathered from the roles that it played, and its output folder."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from veilrank.config.job import Job
from veilrank.errors import InputError
from veilrank.jobs import models
from veilrank.jobs.outcomes import FeatureOutcome, LabelOutcome, Outcome
from veilrank.jobs.runner import Played
from veilrank.storage import MODEL

SomeOutcome = TypeVar("SomeOutcome", bound=Outcome)

SUMMARY = "summary.json"  # moved into place last, so a folder that has it is complete
RESULT_NAMES = ("model", "recommendations.csv", "recommendations.xlsx", "report.html", SUMMARY)


@dataclass(frozen=True, repr=False)
class PartyResult:
    played: Sequence[Played]
    total_seconds: float

    @property
    def party(self) -> str:
        return self.played[0].session.role.party

    @property
    def job(self) -> Job:
        return self.played[0].session.job

    def outcome(self, kind: type[SomeOutcome]) -> SomeOutcome | None:
        return next((p.outcome for p in self.played if isinstance(p.outcome, kind)), None)

    @property
    def recommendations(self) -> pl.DataFrame | None:
        """Return rank, id and score, if this party is a recipient."""
        for released in (played.outcome.released for played in self.played):
            if released.ids is not None:
                columns = {"id": pl.Series(released.ids, dtype=pl.String), "score": released.scores}
                return pl.DataFrame(columns).with_row_index("rank", 1)
        return None

    @property
    def summary(self) -> dict[str, Any]:
        sessions, first = [played.session for played in self.played], self.played[0].outcome
        steps = dict.fromkeys(["align", "setup", "train", *sessions[0].seconds])
        seconds = {step: max(s.seconds.get(step, 0.0) for s in sessions) for step in steps}
        peers = [peer for s in sessions for peer in s.peers.values() if peer.party != self.party]
        summary: dict[str, Any] = {
            "party": self.party,
            "roles": [session.role.kind for session in sessions],
            "run_id": sessions[0].run_id,
            "method": self.job.settings.method,
            "rows": first.rows,
            "released": first.released.count,
            "bytes_sent": sum(peer.bytes_sent for peer in peers),
            "seconds": {
                k: round(v, 3) for k, v in (seconds | {"total": self.total_seconds}).items()
            },
        }
        if label := self.outcome(LabelOutcome):
            summary |= {
                "trees": label.ranking.trees,
                "splits": label.ranking.splits,
                "candidates": int(label.candidates.sum()),
                "validation": label.ranking.validation,
                "labels": label.profile.model_dump(exclude={"columns"}),
            }
        if feature := self.outcome(FeatureOutcome):
            summary["features"] = feature.profile.model_dump()
        return summary | {"settings": self.job.settings.model_dump()}

    def write(self, folder: Path) -> None:
        """Replace the results in this party's folder. They appear only once all are written."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as name:
            staging = Path(name)
            self._write_files(staging)
            (folder / SUMMARY).unlink(missing_ok=True)
            for entry in RESULT_NAMES:
                if (folder / entry).is_dir():
                    shutil.rmtree(folder / entry)
                (folder / entry).unlink(missing_ok=True)
                if (staging / entry).exists():
                    (staging / entry).rename(folder / entry)

    def _write_files(self, folder: Path) -> None:
        if (label := self.outcome(LabelOutcome)) and label.ranking.model:
            label.ranking.model.write(models.part_path(folder, "label-holder"), MODEL)
        if (feature := self.outcome(FeatureOutcome)) and feature.contribution:
            feature.contribution.model.write(models.part_path(folder, "feature-holder"), MODEL)
        if (recommendations := self.recommendations) is not None:
            recommendations.write_csv(folder / "recommendations.csv")
        text = json.dumps(self.summary, indent=2, ensure_ascii=False)
        (folder / SUMMARY).write_text(text + "\n", encoding="utf-8")


def by_party(played: Sequence[Played], total_seconds: float) -> dict[str, PartyResult]:
    parties = dict.fromkeys(each.session.role.party for each in played)
    return {
        party: PartyResult([p for p in played if p.session.role.party == party], total_seconds)
        for party in parties
    }


def refuse_earlier_result(folder: Path) -> None:
    if any((folder / name).exists() for name in RESULT_NAMES):
        raise InputError(
            f"{folder} holds an earlier result. Choose another folder, or add --overwrite."
        )
