"""Runs under Tempest's own Python: `runner.py RESULTS EXCLUDED NAME...`.

It loads the named modules or classes, runs every test whose id does not match the pattern EXCLUDED, and writes the
outcomes to RESULTS as JSON.
"""

import json
import re
import sys
import unittest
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


results, excluded, *names = sys.argv[1:]
tests = list(flatten(unittest.defaultTestLoader.loadTestsFromNames(names)))
chosen = [test for test in tests if not re.search(excluded, name_of(test))]
outcome = {"excluded": [name_of(test) for test in tests if re.search(excluded, name_of(test))], "chosen": len(chosen)}
result = Result()
unittest.TestSuite(chosen).run(result)
outcome |= {
    "passed": result.passed,
    "skipped": {name_of(test): reason for test, reason in result.skipped},
    "failed": {name_of(test): trace for test, trace in result.failures + result.errors},
}
Path(results).write_text(json.dumps(outcome))
