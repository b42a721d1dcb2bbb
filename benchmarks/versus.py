"""Time per tree beside SecretFlow and plain LightGBM, and alignment beside spu, in one run."""

import json
import sys
import time

import lightgbm
import polars as pl
import workloads
from cases import simulate, timed
from made_up import full_trees, workload_case
from peers.launch import run_parties
from sklearn.metrics import roc_auc_score

PEER_TREES = 3
ALIGNED_IDS = 1_000_000


def plain_lightgbm(size):
    rows, columns, depth = workloads.SIZES[size]
    x, y = workloads.classification(rows, columns, 0, workloads.TEST_ROWS)
    settings = {"objective": "binary", "max_depth": depth, "num_leaves": 2**depth, "max_bin": 32}
    settings |= {"learning_rate": 0.3, "lambda_l2": 1, "verbose": -1}
    start = time.perf_counter()
    model = lightgbm.train(settings, lightgbm.Dataset(x[:rows], y[:rows]), 100)
    seconds = time.perf_counter() - start
    return {"s_per_tree": seconds / 100, "auc": roc_auc_score(y[rows:], model.predict(x[rows:]))}


def secretflow(size, scheme, trees, peers, folder):
    python = peers / "secretflow/bin/python"
    peer = run_parties(
        python, "secretflow_sgb.py", 3, folder, size=size, scheme=scheme, trees=trees
    )
    truth = pl.read_csv(folder / "truth.csv")["y"]
    return peer | {"auc": roc_auc_score(truth, peer.pop("test_scores"))}


def ours(case, size, trees, folder, **settings):
    result = simulate(case, folder / "out", **full_trees(size, trees), **settings)
    per_tree = {"s_per_tree": result["wall_s"] / trees, "mb_per_tree": result["sent_mb"] / trees}
    return per_tree | {key: result[key] for key in ("splits", "peak_mb", "auc")}


def trees(size, peers, folder):
    case = workload_case(size, folder)
    result = {
        "size": size,
        "veilrank_at_peer_count": ours(case, size, PEER_TREES, folder),
        "veilrank": ours(case, size, 100, folder),
        "lightgbm": plain_lightgbm(size),
    }
    if peers:
        peer = result["secretflow"] = secretflow(size, "ou", PEER_TREES, peers, folder)
        result["times_faster"] = peer["s_per_tree"] / result["veilrank"]["s_per_tree"]
        result["share_of_bytes"] = result["veilrank"]["mb_per_tree"] / peer["mb_per_tree"]
    return result


def paillier(peers, folder):
    case = workload_case("small", folder)
    result = {"veilrank": ours(case, "small", PEER_TREES, folder, cipher="paillier", key_bits=2048)}
    if peers:
        result["secretflow"] = secretflow("small", "zpaillier", PEER_TREES, peers, folder)
    return result


def alignment(peers, folder):
    for party in range(3):
        pl.DataFrame({"id": workloads.ids(ALIGNED_IDS, party)}).write_csv(
            folder / f"ids{party}.csv"
        )
    whole = timed([sys.executable, __file__.replace("versus", "align_only"), folder])
    result = {"veilrank": whole | json.loads((folder / "aligned.json").read_text())}
    assert result["veilrank"]["shared"] == ALIGNED_IDS // 2
    if peers:
        result["spu"] = run_parties(peers / "spu/bin/python", "spu_ecdh.py", 3, folder)
        result["times_faster"] = result["spu"]["seconds"] / whole["wall_s"]
    return result
