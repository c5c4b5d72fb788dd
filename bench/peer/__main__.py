import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from bench import failover
from bench.figures import hardware
from bench.peer import report, work
from bench.peer.neutron import Neutron
from bench.peer.ours import Netmuster

parser = argparse.ArgumentParser("python -m bench.peer")
parser.add_argument("--only", choices=["control_plane", "data_plane"])
parser.add_argument("--output", type=Path, default=Path("docs"), help="the folder for peer.json and peer.svg")
options = parser.parse_args()
if os.geteuid() != 0:
    sys.exit("Neutron's agents need root, so this benchmark does.")

print(machine := hardware(), flush=True)
theirs, ours = {}, {}
for plane in [options.only] if options.only else ["control_plane", "data_plane"]:
    for product, samples in ((Neutron, theirs), (Netmuster, ours)):
        with tempfile.TemporaryDirectory() as folder, getattr(product, plane)(Path(folder)) as running:
            for key, values in getattr(work, plane)(running):
                print(f"Measured {product.name}: {report.MEASURES[key][0]}", flush=True)
                samples[key] = values
if "failover" in ours:
    with tempfile.TemporaryDirectory() as folder:
        theirs["keepalived"] = [failover.keepalived_gap(Path(folder, str(run))) for run in range(3)]
    ours["keepalived"] = ours["failover"]

rows = report.compare(theirs, ours)
print(*report.table(rows), sep="\n")
options.output.mkdir(parents=True, exist_ok=True)
(options.output / "peer.json").write_text(json.dumps({"machine": machine, "measures": rows}) + "\n")
(options.output / "peer.svg").write_text(report.chart(rows))
