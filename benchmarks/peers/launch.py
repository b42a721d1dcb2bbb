"""Run one process for each of a peer's parties, in a network that has only loopback.

The namespace keeps the peer from reaching anything else, and makes its traffic countable.
Needs Linux with `unshare` and `ip`.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def mark():
    """Return the time, and the bytes sent over loopback so far."""
    return time.time(), int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])


def run_parties(python, script, parties, folder, **options):
    """Return what party 0 of the script wrote to result.json."""
    here = Path(__file__).resolve().parent
    environment = os.environ | {"PYTHONPATH": f"{here}:{here.parent}", "JAX_PLATFORMS": "cpu"}
    inside = [sys.executable, __file__, str(parties), python, here / script, json.dumps(options)]
    isolate = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    with (folder / "peer.log").open("w") as log:
        command = [*isolate, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *inside]
        subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=True)
    return json.loads((folder / "result.json").read_text())


if __name__ == "__main__":
    count, *command = sys.argv[1:]
    running = [subprocess.Popen([*command, str(rank)]) for rank in range(int(count))]
    while None in (codes := [process.poll() for process in running]) and not any(codes):
        time.sleep(0.5)
    for process in running:
        process.kill()
    sys.exit(any(codes))
