"""Runs under Tempest's own Python, and writes JSON to the file OUT.

`runner.py find OUT PACKAGE...` names every test in those packages. `runner.py run OUT TEST...` gives their outcomes.
"""

import json
import pkgutil
import sys
import unittest
from importlib import import_module
from pathlib import Path


def flatten(suite):
    for each in suite:
        yield from flatten(each) if isinstance(each, unittest.TestSuite) else [each]


def name_of(test):
    return test.id().partition("[")[0]


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):  # noqa: N802
        self.passed.append(name_of(test))


def find(packages):
    found = (each.name for name in packages for each in pkgutil.walk_packages(import_module(name).__path__, f"{name}."))
    modules = (import_module(name) for name in found if name.rpartition(".")[2].startswith("test_"))
    return [name_of(test) for test in flatten(map(unittest.defaultTestLoader.loadTestsFromModule, modules))]


def run(names):
    result = unittest.defaultTestLoader.loadTestsFromNames(names).run(Result())
    return {
        "passed": result.passed,
        "skipped": {name_of(test): reason for test, reason in result.skipped},
        "failed": {name_of(test): trace for test, trace in result.failures + result.errors},
    }


verb, out, *names = sys.argv[1:]
Path(out).write_text(json.dumps({"find": find, "run": run}[verb](names)))
