"""A measured figure, and the ways of measuring that the benchmarks share."""

import os
import platform
import statistics
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Figure:
    what: str
    samples: list[float]
    unit: str
    target: float | None = None
    is_floor: bool = False  # The target is the least that will do.

    @property
    def median(self):
        return statistics.median(self.samples)

    def _is_met(self):
        return self.median >= self.target if self.is_floor else self.median <= self.target

    def row(self):
        low, high = min(self.samples), max(self.samples)
        spread = f"{number(low)} to {number(high)}, n={len(self.samples)}" if self.samples[1:] else ""
        judged = "" if self.target is None else verdict(f"{self.target:g} {self.unit}", self._is_met())
        return f"{self.what:58} {f'{number(self.median)} {self.unit}':>10}   {spread:26} {judged}"


def verdict(target, is_met):
    return f"{target.strip()}: {'met' if is_met else 'MISSED'}"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def mebibytes(processes):
    """Of the daemons among them, by PSS, which counts a shared page once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # A command that a daemon ran.
            total += 0 if process.name() == "sleep" else process.memory_full_info().pss
    return total / 2**20


def hardware():
    with tempfile.TemporaryFile(buffering=0) as file:
        flush = statistics.median(
            milliseconds(lambda: (file.write(bytes(4096)), os.fsync(file.fileno()))) for _ in range(101)
        )
    versions = f"Linux {platform.release()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} {platform.machine()} cores, {versions}, {flush:.2f} ms for an fsync."
