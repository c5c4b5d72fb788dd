"""What docs/first-deployment.md has its reader type, and where."""

import re

from tests.support.pages import commands_by_heading

PAGE = "docs/first-deployment.md"
HOSTS = {"host1": "192.0.2.11", "host2": "192.0.2.12", "host3": "192.0.2.13"}
GATEWAY, FLOATING_IP = "192.0.2.1", "192.0.2.150"
PLACES = {"every host": list(HOSTS), "host1": ["host1"], "another machine of the LAN": ["gateway"]}
INSTALLING = re.compile(r"^(?:apt-get|python3 -m venv|\S*pip install) .*\n", re.MULTILINE)
CALM = "All is well.\nMembers: 3; 3 alive, 3 in sync, 3 healthy."


def steps():
    """Each numbered section's machines, and its commands."""
    sections = ((re.match(r"\d+\. On (.+?):", heading), it) for heading, it in commands_by_heading(PAGE).items())
    return [(PLACES[place[1]], script) for place, script in sections if place]
