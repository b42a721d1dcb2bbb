"""Kill one real process at a random moment, run the same commands again, and judge the result.

    python benchmarks/kill_and_resume.py FOLDER [--kills 20] [--method pu|boost|deep]

Bags and validation rows are random in every real run, so "equal" quality means an AUC within
TOLERANCE of the undisturbed runs' mean.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import made_up
import numpy as np
import workloads
from cases import VEILRANK, read_results, write_case
from deployment import deploy, run_deployed

TOLERANCE = 0.01
ROWS, COLUMNS = 12_000, 10
SETTINGS = {"pu": {"trees": 6}, "boost": {"trees": 60}, "deep": {"trees": 20, "epochs": 8}}


def modest_case(folder, labelled):
    x, y = workloads.classification(ROWS, COLUMNS)
    known = np.arange(ROWS // 2) if labelled else np.flatnonzero(y)[::3]
    return write_case(folder, made_up.split_in_two(x), y, known, labelled)


def start(home):
    with (home / "run.log").open("ab") as log:
        return subprocess.Popen([*VEILRANK, "run", home], stdout=log, stderr=log)


def kill_and_rerun(homes, victim, seconds_after_start):
    """Return the survivors' exit statuses, and how long the last one took to exit."""
    record = homes[victim] / "record.jsonl"
    record.unlink(missing_ok=True)
    running = {party: start(home) for party, home in homes.items()}
    try:
        while not record.exists() and running[victim].poll() is None:
            time.sleep(0.005)
        time.sleep(seconds_after_start)
        running[victim].kill()
        killed_at, killed = time.perf_counter(), running.pop(victim)
        killed.wait()
        survivors = list(running.values())
        running[victim] = start(homes[victim])  # at once, among peers that are still dying
        statuses = [process.wait(60) for process in survivors]
        stopped_after = time.perf_counter() - killed_at
        running |= {party: start(home) for party, home in homes.items() if party != victim}
        assert not any(process.wait(300) for process in running.values()), "the rerun failed"
    finally:
        for process in running.values():
            process.kill()
    return {
        "was_running": killed.returncode < 0,
        "survivors": statuses,
        "stopped_after_s": round(stopped_after, 2),
        "resumed": '"resumed"' in record.read_text(),
    }


def main(folder, kills, method):
    case = modest_case(folder / "data", method != "pu")
    homes = deploy(case, folder, method=method, top="all", **SETTINGS[method])
    calm = [run_deployed(case, folder, homes) for _ in range(3)]
    expected = statistics.mean(result["auc"] for result in calm)
    span = min(sum(s for step, s in r["seconds"].items() if step != "total") for r in calm)
    print(json.dumps({"undisturbed_auc": [round(r["auc"], 4) for r in calm], "span_s": span}))

    chance, qualities = random.Random(0), []
    for _ in range(kills):
        shutil.rmtree(folder / "out")
        victim, moment = chance.choice(sorted(homes)), round(chance.uniform(0, span), 2)
        outcome = kill_and_rerun(homes, victim, moment)
        qualities.append(auc := read_results(case, folder / "out")["auc"])
        print(json.dumps({"killed": victim, "at_s": moment, "auc": round(auc, 4)} | outcome))
    equal = sum(abs(auc - expected) <= TOLERANCE for auc in qualities)
    print(f"{equal} of {kills} reruns had an AUC within {TOLERANCE} of {expected:.4f}")
    raise SystemExit(equal < kills)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--method", choices=SETTINGS, default="pu")
    main(**vars(parser.parse_args()))
