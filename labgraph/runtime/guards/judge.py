"""Deciding whether a call's updates stand."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from labgraph.runtime.definition import Definition
from labgraph.runtime.guards.report import Report
from labgraph.runtime.modes import Mode, NanGuardMode
from labgraph.runtime.program import Outcome, Program
from labgraph.tensor.commit import commit

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function

SKIPS_IN_A_ROW = 10
# A replay can cost a thousand calls, so those for skipped calls get a share of the time, and some to start.
REPLAY_SHARE = 0.1
REPLAY_CREDIT_SECONDS = 5.0


class Judge:
    """The guards of one function, and what they remember from call to call."""

    def __init__(self, definition: Definition, guard: bool | Literal["skip"]) -> None:
        self.targets, self.guard = definition.targets, guard
        self.skipped = self.in_a_row = 0
        self.needs_exact: set[Mode] = set()
        self._next_replay = -float("inf")

    def reports(
        self, function: Function, program: Program, values: list[Any], outcome: Outcome
    ) -> list[Report]:
        """NanGuardMode's report and the default guard's, where they have one. The last decides."""
        mode = program.variant.mode
        suspect = self.guard and program.may_spoil(outcome)
        if not suspect and not isinstance(mode, NanGuardMode):
            return []
        from labgraph.runtime.guards import verdicts

        reports = []
        is_last_skip = self.in_a_row + 1 >= SKIPS_IN_A_ROW
        if isinstance(mode, NanGuardMode) and verdicts.may_have_tripped(program, outcome, mode):
            if report := verdicts.mode_report(function, values, mode):
                reports.append(report)
            else:
                self.needs_exact.add(mode)
        if suspect and all(report.action == "warn" for report in reports):
            skips, start = self.guard == "skip", monotonic()
            may_replay = not skips or is_last_skip or start >= self._next_replay
            if report := verdicts.update_report(
                function, values, outcome, "skip" if skips else "raise", may_replay
            ):
                reports.append(report)
            if may_replay:
                earliest = max(self._next_replay, start - REPLAY_CREDIT_SECONDS / REPLAY_SHARE)
                self._next_replay = earliest + (monotonic() - start) / REPLAY_SHARE
        if reports and reports[-1].action == "skip" and is_last_skip:
            reports[-1].action, reports[-1].in_a_row = "raise", SKIPS_IN_A_ROW
        return reports

    def settle(self, outcome: Outcome, reports: Sequence[Report]) -> None:
        """Commit what the reports allow."""
        action = reports[-1].action if reports else "warn"
        if action == "warn":
            commit(self.targets, outcome.new_values)
        elif action == "skip":
            # The draws move on, or a bad one would come back for ever.
            streams = [position for position, target in enumerate(self.targets) if target.is_random_state]
            commit([self.targets[p] for p in streams], [outcome.new_values[p] for p in streams])
            self.skipped += 1
        self.in_a_row = self.in_a_row + 1 if action == "skip" else 0
