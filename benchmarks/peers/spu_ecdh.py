"""One party of spu's three-party ECDH intersection, from CSV to CSV. Start-up is not timed."""

import json
import sys
from pathlib import Path

from launch import mark
from spu import libspu, psi

rank = int(sys.argv[2])
description = libspu.link.Desc()
description.recv_timeout_ms = 1_800_000
description.connect_retry_times = 120
for party in range(3):
    description.add_party(f"party{party}", f"127.0.0.1:{22000 + party}")
link = libspu.link.create_brpc(description, rank)
source, output = Path(f"ids{rank}.csv").resolve(), Path(f"spu{rank}.csv").resolve()
config = psi.PsiExecuteConfig(
    protocol_conf=psi.PsiProtocolConfig(
        protocol=psi.parse_protocol("PROTOCOL_ECDH_3PC"),
        receiver_rank=0,
        broadcast_result=True,
        ecdh_params=psi.EcdhParams(curve=psi.parse_curve_type("CURVE_25519")),
    ),
    input_params=psi.InputParams(path=str(source), selected_keys=["id"], keys_unique=True),
    output_params=psi.OutputParams(path=str(output)),
)
link.barrier()
start, _ = mark()
psi.psi_execute(config, link)
link.barrier()
if rank == 0:
    result = {"seconds": mark()[0] - start, "shared": len(output.read_text().split()) - 1}
    Path("result.json").write_text(json.dumps(result))
link.stop_link()
