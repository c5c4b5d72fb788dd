"""The settings file that the units name. What is in it stays as it is."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from netmuster.agent.linux.devices import Device
from netmuster.agent.overlay.physical import mapped_device
from netmuster.install.system import write
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import LinuxBridge
from netmuster.model.settings_file import load_settings

SETTINGS = Path("/etc/netmuster/netmuster.conf")
_HEADER = "# `netmuster config sample` prints every setting. Only root may read this file, which may hold passwords.\n"


def ensure(path: Path) -> None:
    if not path.exists():
        write(path, _HEADER, 0o600)
    load_settings([path])


def add_mappings(path: Path, wanted: Mapping[str, Sequence[str]], devices: Mapping[str, Device]) -> None:
    """`wanted` has PHYSNET:DEVICE pairs, by their key in [linux_bridge]."""
    settings = load_settings([path] if path.exists() else [])
    mappings: dict[str, dict[str, str]] = settings.linux_bridge.model_dump(include=set(wanted))
    lines = []
    for key, texts in wanted.items():
        pairs = _pairs(texts)
        if pairs.items() <= mappings[key].items():
            continue
        line = f"{key} = {', '.join(map(':'.join, pairs.items()))}"
        if mappings[key]:
            has = ", ".join(map(":".join, mappings[key].items()))
            raise NetmusterError(f"{path} has {key} = {has}. To map {', '.join(texts)}, edit that line.")
        mappings[key] = pairs
        lines.append(line)
    networks = [name for pairs in mappings.values() for name in pairs]
    if twice := [name for name in networks if networks.count(name) > 1]:
        raise NetmusterError(f"{twice[0]} would be mapped to both a bridge and an interface. Keep one.")
    for name in networks if lines else ():
        mapped_device(LinuxBridge.model_construct(None, **mappings), name, devices)
    ensure(path)
    if lines:
        with path.open("a") as file:  # In place, so that it keeps its owner and mode.
            file.write("\n".join(["", "[linux_bridge]", *lines, ""]))


def _pairs(texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        if not (pair := re.fullmatch(r"([\w.-]+):([\w.-]+)", text)):
            raise NetmusterError(f"{text!r} is not a physical network and a device, such as public:br0.")
        if pair[1] in pairs or pair[2] in pairs.values():
            raise NetmusterError(f"{text} repeats a physical network or a device. Map each only once.")
        pairs[pair[1]] = pair[2]
    return pairs
