"""One party of SecretFlow's SecureBoost on pooled.npz. Only the trees are timed, not set-up."""

import json
import sys
from pathlib import Path

import numpy as np
import secretflow as sf
import spu
import workloads
from launch import mark
from secretflow.data import FedNdarray, PartitionWay
from secretflow.ml.boost.sgb_v import Sgb
from secretflow.ml.boost.sgb_v.factory.components import LevelWiseTreeTrainer

options, rank = json.loads(sys.argv[1]), int(sys.argv[2])
with np.load("pooled.npz") as pooled:  # the labelled rows come first
    x, y = pooled["x"], pooled["y"]
rows, columns = len(y), x.shape[1]
names = ["label", "partner0", "partner1"]
addresses = {name: {"address": f"127.0.0.1:{21000 + n}"} for n, name in enumerate(names)}
sf.init(
    ray_mode=False,
    logging_level="warning",
    cross_silo_comm_backend="brpc_link",
    cluster_config={"parties": addresses, "self_party": names[rank]},
    cross_silo_comm_options={"recv_timeout_ms": 3_600_000, "connect_retry_times": 120},
)
label, *partners = map(sf.PYU, names)


def place(arrays):
    parts = {device: device(lambda a: a)(array) for device, array in arrays.items()}
    sf.wait(list(parts.values()))
    return FedNdarray(parts, PartitionWay.VERTICAL)


def features(part):
    return place(
        {p: x[part][:, own] for p, own in zip(partners, workloads.halves(columns), strict=True)}
    )


marks, train_tree = [], LevelWiseTreeTrainer.train_tree


def marked_train_tree(self, index, order_maps, *arguments, **keywords):
    if index == 0:  # binning is asynchronous; let it finish, so that it counts as set-up
        sf.reveal(order_maps.get_feature_buckets())
    marks.append(mark())
    return train_tree(self, index, order_maps, *arguments, **keywords)


LevelWiseTreeTrainer.train_tree = marked_train_tree
cipher = {"schema": options["scheme"], "key_pair": {"generate": {"bit_size": 2048}}}
evaluators = [{"party": name} for name in names[1:]]
heu = sf.HEU(
    {"sk_keeper": {"party": "label"}, "evaluators": evaluators, "he_parameters": cipher},
    spu.FieldType.FM64,
)
settings = {
    "num_boost_round": options["trees"],
    "max_depth": options["depth"],
    "sketch_eps": 1 / 32,
    "learning_rate": 0.3,
    "reg_lambda": 1.0,
    "gamma": 0.0,
    "objective": "logistic",
    "rowsample_by_tree": 1.0,
    "colsample_by_tree": 1.0,
    "enable_goss": False,
    "first_tree_with_label_holder_feature": False,
    "batch_encoding_enabled": True,
    "enable_quantization": False,
    "enable_packbits": False,  # it fails when the label holder has no columns
}
model = Sgb(heu).train(settings, features(slice(rows)), place({label: y}))
seconds, sent = ((end - start) / len(marks) for start, end in zip(marks[0], mark(), strict=True))
result = {
    "s_per_tree": seconds,
    "mb_per_tree": sent / 1e6,
    "leaves": [len(sf.reveal(tree.leaf_weight)) for tree in model.get_trees()],
    "test_scores": sf.reveal(model.predict(features(slice(rows, None)))).ravel().tolist(),
}
if rank == 0:
    Path("result.json").write_text(json.dumps(result))
sf.shutdown()
