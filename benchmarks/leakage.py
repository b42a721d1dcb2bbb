"""Measure what each role's view of our own simulated jobs gives away, with default settings.

python benchmarks/leakage.py DATA_FOLDER [--parts trees deep]
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import leakage_guesses as guesses
import numpy as np
from leakage_views import Recording
from public_data import public_case

COORDINATORS = {"third-party": "with a third party", "label-holder": "without"}


def measure_trees(case, seed, **settings):
    """Return the figures of `pu`, by table and line."""
    listed, truth = guesses.read(case.labels)["id"], guesses.read(case.truth)
    customers, columns, quality = {}, {}, {}
    for coordinator, variant in COORDINATORS.items():
        recording = Recording(case, seed, coordinator=coordinator, **settings)
        if coordinator == "third-party":
            is_listed = recording.ids.is_in(listed.implode()).to_numpy()
            customers = guesses.who_is_a_customer(recording, is_listed)
        for people, figures in guesses.order_of_columns(recording, listed).items():
            columns[f"{variant}: {people}"] = figures
        is_released = truth["id"].is_in(recording.label_holder.released.ids)
        quality[variant] = truth.filter(is_released)["y"].mean()
    return {
        "A feature holder guesses the customers: AUC / precision at 100": customers,
        "The label holder orders numeric columns: correlation with the bins, mean / best": columns,
        "Precision of the released ids": quality,
    }


def measure_deep(case, seed, epsilon, **settings):
    recording = Recording(case, seed, method="deep", label_epsilon=epsilon or "off", **settings)
    labelled = guesses.read(case.labels)
    labels = recording.ids.is_in(labelled.filter(y=1)["id"].implode()).to_numpy()
    figures = guesses.labels_from_residuals(recording, labels, epsilon)
    return {"A partner guesses labels in deep": figures}


def show(measurements):
    """Print Markdown tables from (column, figures by table and line), with means of repeats."""
    tables = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for column, measured in measurements:
        for title, lines in measured.items():
            for line, figures in lines.items():
                tables[title][line][column].append(np.atleast_1d(figures))
    for title, lines in tables.items():
        columns = list(next(iter(lines.values())))
        print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
        for line, cells in lines.items():
            means = (" / ".join(f"{x:.3f}" for x in np.mean(cells[c], axis=0)) for c in columns)
            print(f"| {line} | {' | '.join(means)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public sets (public_data.py)")
    parser.add_argument("--parts", nargs="+", choices=["trees", "deep"], default=["trees", "deep"])
    parser.add_argument("--sets", nargs="+", default=["bank", "credit", "census"])
    parser.add_argument("--seeds", type=int, default=3, help="for the trees; deep uses one")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def case(name, labelled, seed):
            return public_case(given.data, name, labelled, seed, Path(folder))

        if "trees" in given.parts:
            runs = [(name, seed) for name in given.sets for seed in range(given.seeds)]
            show((name, measure_trees(case(name, False, seed), seed)) for name, seed in runs)
        if "deep" in given.parts:
            labelled = case(given.sets[-1], True, 0)
            show((f"epsilon {e or 'off'}", measure_deep(labelled, 0, e)) for e in (1, 2, 4, None))


if __name__ == "__main__":
    main()
