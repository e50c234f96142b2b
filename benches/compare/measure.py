"""Runs a program, and measures it together with all that it starts."""

import contextlib
import ctypes
import json
import os
import re
import resource
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Program:
    """A command line, and what its output must contain for a run to count."""

    arguments: list[str]
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)
    expected: str = ""

    def run(self, *wrapper: str) -> str:
        """Returns its output once it and its descendants have ended."""
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        done = subprocess.run(
            [*wrapper, *self.arguments],
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **self.variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        if done.returncode != 0 or self.expected not in done.stdout:
            raise RuntimeError(
                f"{self.arguments} failed:\n{done.stdout}\n{done.stderr}"
            )
        return done.stdout

    def cpu_ms(self) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.run()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (
            after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        ) * 1e3

    def peak_mib(self) -> float:
        # A child inherits its parent's peak, so the parent must be smaller than Python.
        return float(self._report("time", "--format=%M", "--output={}")) / 1024

    def million_instructions(self) -> float:
        report = self._report("valgrind", "--tool=callgrind", "--callgrind-out-file={}")
        return (
            int(re.findall(r"^(?:summary|totals): (\d+)", report, re.MULTILINE)[0])
            / 1e6
        )

    def samples(self) -> dict[str, list[float]]:
        """For a program that measures itself, and prints the samples as JSON."""
        figures: dict[str, list[float]] = json.loads(self.run())
        return figures

    def _report(self, *wrapper: str) -> str:
        with tempfile.NamedTemporaryFile("r") as file:
            self.run(*(word.format(file.name) for word in wrapper))
            return Path(file.name).read_text()
