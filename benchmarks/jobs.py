"""Runs each measurement in a process of its own, so that no engine's threads or caches touch another's."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TIME_LIMIT = 600


@dataclass
class Run:
    """What the command was asked for, and what has gone wrong so far."""

    workloads: list[str]
    engines: list[str]
    device: str = "cpu"
    peer_python: str = sys.executable
    budget: float = 0.6
    small: bool = False
    failures: list[str] = field(default_factory=list)

    def job(
        self,
        label: str,
        function: Callable[..., dict[str, Any]],
        settings: dict[str, str] | None = None,
        **arguments: Any,
    ) -> dict[str, Any]:
        """`function(**arguments)` in a new process, or `{}` and a line in `failures`.

        `settings` are labgraph's; its cache is empty unless they name one. An `engine` argument other than
        labgraph chooses the peers' interpreter.
        """
        python = sys.executable if arguments.get("engine", "labgraph") == "labgraph" else self.peer_python
        command = [python, "-m", __name__, function.__module__, function.__name__, json.dumps(arguments)]
        with tempfile.TemporaryDirectory() as cache:
            chosen = {"cache_dir": cache, "device": self.device} | (settings or {})
            environment = os.environ | {f"LABGRAPH_{name.upper()}": value for name, value in chosen.items()}
            environment["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
            try:
                process = subprocess.run(
                    command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=TIME_LIMIT
                )
            except subprocess.TimeoutExpired:
                return self.fail(f"{label}: no result within {TIME_LIMIT} s")
        if process.returncode:
            print(process.stderr[-3000:], file=sys.stderr)
            last_line = process.stderr.strip().rpartition("\n")[2]
            return self.fail(f"{label}: {last_line or f'exit status {process.returncode}'}")
        return dict(json.loads(process.stdout.splitlines()[-1]))

    def fail(self, message: str) -> dict[str, Any]:
        """Note a failure, and give the empty result that stands for it."""
        self.failures.append(message)
        print(f"FAILED {message}", file=sys.stderr)
        return {}


if __name__ == "__main__":
    module, name, encoded = sys.argv[1:]
    print(json.dumps(getattr(import_module(module), name)(**json.loads(encoded))))
