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
parser.add_argument("--only", choices=work.RUNS)
parser.add_argument("--output", type=Path, default=Path("docs"), help="the folder for peer.json and peer.svg")
options = parser.parse_args()
if os.geteuid() != 0:
    sys.exit("Neutron's agents need root, so this benchmark does.")

print(machine := hardware(), flush=True)
theirs, ours = {}, {}
for plane in [options.only] if options.only else work.RUNS:
    for product, samples in ((Neutron, theirs), (Netmuster, ours)):
        print(f"Measuring {product.name}'s {plane.replace('_', ' ')}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            samples |= work.run(product, plane, Path(folder))
if "failover" in ours:
    with tempfile.TemporaryDirectory() as folder:
        ours["keepalived"], theirs["keepalived"] = failover.beside_keepalived(Path(folder))

rows = report.compare(theirs, ours)
print(*report.table(rows), sep="\n")
options.output.mkdir(parents=True, exist_ok=True)
(options.output / "peer.json").write_text(json.dumps({"machine": machine, "measures": rows}) + "\n")
(options.output / "peer.svg").write_text(report.chart(rows))
