"""Reads the commands and the code out of the documentation."""

import re
from pathlib import Path

from netmuster.lab.machines import environment

PROJECT = Path(__file__).resolve().parents[2]


def commands_by_heading(page):
    """The indented lines of each section that has any, as one script."""
    _, *parts = re.split(r"^## (.*)\n", (PROJECT / page).read_text(), flags=re.MULTILINE)
    scripts = ("".join(re.findall(r"^    (.*\n)", text, re.MULTILINE)) for text in parts[1::2])
    return {heading: script for heading, script in zip(parts[::2], scripts, strict=True) if script}


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def write_files(text, folder):
    """Each Python block whose first line names its file. Returns those paths."""
    files = {named[1]: code for code in code_blocks(text, "python") if (named := re.match(r"# (\S+\.py)\n", code))}
    for name, code in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    return [folder / name for name in files]


def readers_environment():
    """With no cloud chosen, no proxy, and no way to the checkout's code."""
    unwanted = re.compile(r"OS_.*|NETMUSTER_.*|PYTHONPATH|.*_proxy", re.IGNORECASE)
    return {name: value for name, value in environment().items() if not unwanted.fullmatch(name)}
