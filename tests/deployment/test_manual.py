"""docs/deployment.md: its commands run, and its tables are those of the code."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import make_world

from veilrank.config.files import ClusterOptions, Contact, JobFile, NetworkOptions, PartyFile
from veilrank.config.policy import Policy
from veilrank.jobs.local_parties import free_addresses

PAGE = Path(__file__).parents[2] / "docs" / "deployment.md"


def reference(section):
    lines = ["| key | default | meaning |", "| --- | --- | --- |"]
    for key, field in section.model_fields.items():
        if field.is_required():
            default = "required"
        elif field.default_factory or field.default is None:
            default = "unset"
        else:
            default = f"`{json.dumps(field.default, default=str)}`"
        lines.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(lines)


@pytest.mark.parametrize(
    "section", [JobFile, Contact, PartyFile, Policy, NetworkOptions, ClusterOptions]
)
def test_the_reference_is_true(section):
    assert reference(section) in PAGE.read_text(encoding="utf-8")


def test_the_operators_commands_lead_to_a_ranking_and_to_new_scores(tmp_path):
    world = make_world(1200)
    world.write(tmp_path)
    world.telco.head(1250).write_csv(tmp_path / "telco-new.csv")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M))
    addresses = iter(free_addresses(2))
    script = re.sub(r"\w+\.example:\d+", lambda _: next(addresses), script)
    script = script.replace("top = 500", "top = 500\nrounds = 1\ntrees = 2")
    # Never all interfaces, which is the default, on a machine that runs tests.
    script = script.replace(
        "for party in bank",
        """for party in bank coordinator; do
            (echo [network]; sed -n 's/^address/listen/p' $party.txt) >> $party/party.toml
        done
        for party in bank""",
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "start_new_session": True}
    with subprocess.Popen(["bash", "-ec", script], **options) as shell:
        try:
            assert shell.wait(200) == 0
        except BaseException:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
    for out in ("results", "scores"):
        ranked = pl.read_csv(tmp_path / "bank" / out / "bank" / "recommendations.csv")
        assert len(ranked) == 500
        assert not set(ranked["id"]) & set(world.customers["id"])
    assert (tmp_path / "telco.txt").read_text() not in (tmp_path / "job.toml").read_text()
