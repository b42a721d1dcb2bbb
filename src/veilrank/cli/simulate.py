"""`veilrank simulate`."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def parse_assignments(assignments: tuple[str, ...]) -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise click.BadParameter(f"write {assignment!r} as KEY=VALUE", param_hint="--set")
        settings[key.strip()] = value
    return settings


@click.command()
@click.option("--labels", type=PATH, required=True, help="The customer list, or the labels.")
@click.option("--features", type=PATH, required=True, multiple=True, help="A partner's file.")
@click.option("--out", type=PATH, required=True, help="Where each party's folder goes.")
@click.option(
    "--method",
    type=click.Choice(["pu", "boost", "deep"]),
    help="[default: pu, or boost with --label]",
)
@click.option("--id", "id_column", metavar="COLUMN", help="The column of ids.  [default: id]")
@click.option("--label", metavar="COLUMN", help="The column of labels; blank marks a candidate.")
@click.option("--categorical", metavar="COLUMN,COLUMN", help="Categories coded as numbers.")
@click.option("--top", metavar="N|all", help="How many ids to release.  [default: 1000]")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any setting.")
@click.option("--model", type=PATH, help="Score with this earlier run's model; train nothing.")
@click.option("--seed", type=int, help="Make the run repeat exactly.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier result in the output folder.")
def simulate(
    labels: Path,
    features: tuple[Path, ...],
    out: Path,
    method: str | None,
    id_column: str | None,
    label: str | None,
    categorical: str | None,
    top: str | None,
    assignments: tuple[str, ...],
    model: Path | None,
    seed: int | None,
    overwrite: bool,
) -> None:
    """Run every party on this machine, with the real protocol and encryption."""
    from veilrank.cli.display import TerminalWatcher, console
    from veilrank.jobs.results import refuse_earlier_result
    from veilrank.jobs.simulation import Simulation, party_names

    flags = {
        "method": method,
        "id": id_column,
        "label": label,
        "categorical": categorical and [name.strip() for name in categorical.split(",")],
        "top": top,
    }
    settings = parse_assignments(assignments) | {k: v for k, v in flags.items() if v}
    label_holder, feature_files = party_names(labels, features)
    if not overwrite:
        for party in (label_holder, *feature_files, "coordinator"):
            refuse_earlier_result(out / party)
    simulation = Simulation(label_holder, labels, feature_files, settings, model, seed)
    with TerminalWatcher() as watcher:
        results = simulation.run(watcher)
    for party, result in results.items():
        result.write(out / party)
    summary = results[label_holder].summary
    console.print(
        f"Ranked {summary['candidates']:,} candidates in {summary['seconds']['total']:.1f} s. "
        f"The best {summary['released']:,} are in {out / label_holder / 'recommendations.csv'}"
    )
