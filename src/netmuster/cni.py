"""`netmuster-cni`. A container's start waits for this program's, so it hands its input to the agent unread."""

import os
import socket
import sys
from contextlib import suppress

from netmuster.model.local_socket import CNI, CNI_VARIABLES, CNI_VERSIONS, PATH

_ANSWER_SECONDS = 90


def main() -> None:
    environment = {name: os.environ.get(name, "") for name in CNI_VARIABLES}
    if not environment["CNI_COMMAND"]:
        sys.exit(f"netmuster-cni is a plug-in for container runtimes. It speaks CNI {', '.join(CNI_VERSIONS)}.")
    config = sys.stdin.buffer.read()
    if environment["CNI_COMMAND"] == "VERSION":
        import json

        asked = CNI_VERSIONS[-1]
        with suppress(ValueError, LookupError, TypeError):
            asked = json.loads(config)["cniVersion"]
        print(json.dumps({"cniVersion": asked, "supportedVersions": CNI_VERSIONS}))
        return
    try:
        has_worked, reply = _ask_agent(environment, config)
    except OSError as error:
        from netmuster.agent.plugging.cni import answer_without_agent

        has_worked, reply = answer_without_agent(environment, config, error)
    sys.stdout.buffer.write(reply)
    sys.exit(not has_worked)


def _ask_agent(environment: dict[str, str], config: bytes) -> tuple[bool, bytes]:
    namespaces = []
    with suppress(OSError):  # The agent says so, if the verb needs one.
        namespaces.append(os.open(environment["CNI_NETNS"], os.O_RDONLY | os.O_NONBLOCK))
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(PATH)
        agent.settimeout(_ANSWER_SECONDS)
        socket.send_fds(agent, [CNI], namespaces)
        agent.sendall(b"\0".join([*map(os.fsencode, environment.values()), config]))
        agent.shutdown(socket.SHUT_WR)
        with agent.makefile("rb") as answer:
            status, reply = answer.read(1), answer.read()
    if not status:
        raise ConnectionResetError("it stopped in the middle")
    return status == b"\0", reply
