"""Checks that the kernel and the programs that the agent runs are new enough."""

import re
from collections.abc import Iterator, Mapping

from netmuster.agent.fitness.finding import Finding
from netmuster.agent.linux import programs
from netmuster.model.errors import NetmusterError

_KERNEL = "uname --kernel-release"
_OLDEST = {_KERNEL: "5.10", "nft --version": "1.0.6", "ip -Version": "5.18"}
_NUMBER = re.compile(r"\d+(?:\.\d+)+")


def check(further: Mapping[str, str]) -> Iterator[Finding]:
    """`further` has, by the command that prints a program's version, the oldest that will do."""
    sound = []
    for command, oldest in (_OLDEST | dict(further)).items():
        name = "Linux" if command == _KERNEL else command.split()[0]
        try:
            printed = _NUMBER.search(programs.run(*command.split()))
        except NetmusterError:  # One that is missing or broken is named where it is needed.
            continue
        if printed and _parts(printed[0]) < _parts(oldest):
            yield Finding("versions", "fault", f"{name} is {printed[0]}, and {oldest} or later is needed. Upgrade it.")
        elif printed:
            sound.append(f"{name} {printed[0]}")
    if sound:
        yield Finding("versions", "ok", f"It has {', '.join(sound)}.")


def _parts(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
