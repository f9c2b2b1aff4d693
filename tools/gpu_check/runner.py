"""Runs commands under time limits, so that one which fails or hangs costs no other its result."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Record = dict[str, Any]
PASSED, FAILED, CUT_OFF, NOT_RUN = "passed", "FAILED", "CUT OFF", "not run"


@dataclass(frozen=True)
class Job:
    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # Reads the last JSON line of the output, and says what is wrong with it, if anything.
    find_fault: Callable[[Record], str] | None = None
    # If the command fails with one of these phrases, its tool can't run on this machine.
    unavailable_if: tuple[str, ...] = ()
    skip_because: str = ""
    # What a rehearsal ran in the real tool's place. Success then counts as "not run".
    substitute: str = ""
    is_required: bool = True


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    lanes: list[list[Job]]  # The lanes run side by side, and each one's jobs in turn.


@dataclass(frozen=True)
class Result:
    step: str
    job: Job
    status: str
    note: str = ""
    seconds: float = 0
    output: str = ""

    def records(self) -> list[Record]:
        """The lines of the output that are JSON objects."""
        found = []
        for line in self.output.splitlines():
            if line.startswith("{"):
                with contextlib.suppress(ValueError):
                    found.append(json.loads(line))
        return found


def judge(job: Job, exit_status: int, output: str, records: list[Record]) -> tuple[str, str]:
    """The status of a job that has ended, and a note on it."""
    last_line = output.strip().rpartition("\n")[2]
    if exit_status != 0:
        for phrase in job.unavailable_if:
            if phrase in output:
                return NOT_RUN, phrase
        return FAILED, f"status {exit_status}: {last_line}"
    if job.find_fault and (fault := job.find_fault(records[-1]) if records else "no result"):
        return FAILED, fault
    if job.substitute:
        return NOT_RUN, f"rehearsed {job.substitute}"
    return PASSED, "" if records else last_line


class Process:
    """A job's command, in a process group of its own, so that its children end with it."""

    def __init__(self, step: str, job: Job, seconds: float) -> None:
        self.step, self.job, self.limit, self.start = step, job, seconds, time.monotonic()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (`poll` closes it)
        try:
            self.child = subprocess.Popen(
                job.command,
                env=os.environ | job.env,
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError:
            self.log.close()
            raise

    def kill(self) -> None:
        # SIGTERM comes first, so that mpirun can stop its ranks.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.child.pid, number)
                self.child.wait(0.5)

    def poll(self) -> Result | None:
        seconds, exit_status = time.monotonic() - self.start, self.child.poll()
        if exit_status is None:
            if seconds < self.limit:
                return None
            self.kill()
        with self.log:
            self.log.seek(0)
            output = self.log.read().decode(errors="replace")
        cut_off = Result(self.step, self.job, CUT_OFF, "it ran out of time", seconds, output)
        if exit_status is None:
            return cut_off
        status, note = judge(self.job, exit_status, output, cut_off.records())
        return Result(self.step, self.job, status, note, seconds, output)


def start(step: str, job: Job, seconds: float) -> Process | Result:
    if job.skip_because:
        return Result(step, job, NOT_RUN, job.skip_because)
    if seconds <= 0:
        return Result(step, job, CUT_OFF, "no time was left")
    try:
        return Process(step, job, seconds)
    except OSError as error:
        return Result(step, job, FAILED, str(error))


def run_step(step: Step, deadline: float, on_result: Callable[[Result], None]) -> None:
    waiting = [list(lane) for lane in step.lanes]
    running: dict[int, Process] = {}
    try:
        while running or any(waiting):
            for index, lane in enumerate(waiting):
                if index in running and (result := running[index].poll()):
                    del running[index]
                    on_result(result)
                if index in running or not lane:
                    continue
                job = lane.pop(0)
                # A job that hangs must leave time for the rest of its lane.
                seconds = (deadline - time.monotonic()) / (2 if lane else 1)
                started = start(step.name, job, seconds)
                if isinstance(started, Result):
                    on_result(started)
                else:
                    running[index] = started
            time.sleep(0.02)
    finally:
        for process in running.values():
            process.kill()


def run_steps(steps: list[Step], seconds: float, on_result: Callable[[Result], None]) -> None:
    """Each step may use all of `seconds` that is left, less the limits of the steps after it."""
    end = time.monotonic() + seconds
    for index, step in enumerate(steps):
        run_step(step, end - sum(later.seconds for later in steps[index + 1 :]), on_result)
