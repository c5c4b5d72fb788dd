"""What a host and the server agree on about the counts of dropped packets."""

from typing import Literal

Direction = Literal["ingress", "egress"]  # As a guest sees it.

CALL = "drops.report"
MOST_IN_A_REPORT = 500
PORT_SECURITY = "port_security"
