"""`veilrank demo`."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default="veilrank-demo")
def demo(folder: Path) -> None:
    """Make up three companies' files, and run the whole job on them."""
    import polars as pl

    from veilrank.cli.display import TerminalWatcher, console
    from veilrank.jobs.demo_data import write_demo_files
    from veilrank.jobs.simulation import Simulation, party_names

    write_demo_files(folder, labelled=False)
    bank, partners = party_names(folder / "bank.csv", [folder / "telco.csv", folder / "shop.csv"])
    with TerminalWatcher() as watcher:
        results = Simulation(bank, folder / "bank.csv", partners, {"top": 200}).run(watcher)
    for party, result in results.items():
        result.write(folder / "results" / party)

    truth = pl.read_csv(folder / "truth.csv")
    top = pl.read_csv(folder / "results" / bank / "recommendations.csv")
    top = top.join(truth, on="id", maintain_order="left")
    console.print(str(top.head(10)))
    chance = truth.join(pl.read_csv(folder / "bank.csv"), on="id", how="anti")["interested"]
    console.print(
        f"{top['interested'].sum()} of the top {len(top)} were truly interested; "
        f"chance would find {len(top) * chance.sum() / len(chance):.0f}."
    )
