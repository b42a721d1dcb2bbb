"""A job's files on disk, the truth about its candidates, and ways to run and judge it."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

VEILRANK = [sys.executable, "-m", "veilrank"]


@dataclass(frozen=True)
class Case:
    labels: Path
    features: list[Path]
    truth: Path  # id and y of every candidate
    label: str | None = None
    categorical: list[str] = field(default_factory=list)

    @property
    def flags(self):
        flags = ["--labels", self.labels]
        flags += [word for path in self.features for word in ("--features", path)]
        flags += ["--label", self.label] if self.label else []
        return flags + (["--categorical", ",".join(self.categorical)] if self.categorical else [])

    def judge(self, recommendations):
        """Return precision at 100, 1,000 and 2,400, and the AUC if everyone was ranked."""
        truth = pl.read_csv(self.truth, schema_overrides={"id": pl.String})
        ranked = pl.read_csv(recommendations, schema_overrides={"id": pl.String})
        y = ranked.join(truth, on="id", how="left", maintain_order="left")["y"].to_numpy()
        result = {f"p@{k}": float(y[:k].mean()) for k in (100, 1000, 2400) if k <= len(y)}
        if len(y) == len(truth):
            result["auc"] = float(roc_auc_score(y, -np.arange(len(y))))
        return result


def write_case(folder, parties, y, known, labelled, categorical=()):
    """Write each party's columns in its own row order. The label holder knows the `known` rows."""
    folder.mkdir(parents=True, exist_ok=True)
    people = pl.DataFrame({"y": y.astype(np.int8)}).select(
        id=(pl.int_range(pl.len(), dtype=pl.Int64) * 7919 + 10**17).cast(pl.String), y="y"
    )
    people[known].select("id", *["y"] * labelled).write_csv(folder / "labels.csv")
    people[np.setdiff1d(np.arange(len(y)), known)].write_csv(folder / "truth.csv")
    for seed, (party, columns) in enumerate(parties.items()):
        table = people.select("id").hstack(columns)
        table.sample(fraction=1, shuffle=True, seed=seed).write_csv(folder / f"{party}.csv")
    features = [folder / f"{party}.csv" for party in parties]
    label = "y" if labelled else None
    return Case(folder / "labels.csv", features, folder / "truth.csv", label, list(categorical))


# A child's peak memory starts from its parent's, so a small process stands in between.
_MEASURE = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def timed(*commands):
    """Run these commands at once; return the wall time and the sum of their peak memories."""
    start, peak = time.perf_counter(), 0
    measured = ([sys.executable, "-S", "-c", _MEASURE, *map(str, each)] for each in commands)
    for process in [subprocess.Popen(each, stdout=subprocess.PIPE) for each in measured]:
        peak += int(process.communicate()[0]) / 1024
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args[4:])
    return {"wall_s": round(time.perf_counter() - start, 2), "peak_mb": round(peak)}


def read_results(case, out):
    """Return the label holder's counts and times, all parties' traffic, and the quality."""
    summaries = [json.loads(path.read_text()) for path in out.glob("*/summary.json")]
    own = next(summary for summary in summaries if "trees" in summary)
    result = {key: own[key] for key in ("rows", "trees", "splits", "seconds", "validation")}
    result["sent_mb"] = round(sum(summary["bytes_sent"] for summary in summaries) / 1e6, 1)
    return result | case.judge(out / own["party"] / "recommendations.csv")


def simulate(case, out, *flags, **settings):
    """Time a whole `veilrank simulate` process, start-up included."""
    assignments = [word for item in settings.items() for word in ("--set", "{}={}".format(*item))]
    command = [*VEILRANK, "simulate", *case.flags, "--out", out, "--overwrite"]
    return timed([*command, *flags, *assignments]) | read_results(case, out)
