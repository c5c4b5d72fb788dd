"""Extensions that misbehave for as long as a file on their host says so."""

import time
from pathlib import Path

from netmuster.extensions import L3AgentExtension

ENTRY_POINTS = """
[netmuster.agent.l3.extensions]
raising = tests.support.unruly:Raising
hanging = tests.support.unruly:Hanging
"""


class Raising(L3AgentExtension):
    def add_router(self, context, data):
        if not Path("/run/behave").exists():
            raise OSError("out of order")

    def delete_router(self, context, data):
        if context.attempt == 1:
            raise OSError("not yet")
        Path("/run/last-words").write_text(self.api.run(data["id"], "ip", "-brief", "address"))


class Hanging(L3AgentExtension):
    def add_router(self, context, data):
        for _ in range(3000):
            if not Path("/run/behave").exists():
                time.sleep(0.05)
