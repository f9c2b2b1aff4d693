"""What a rehearsal can't show of tools/gpu-check: failures, overruns, refusals and limits."""

import contextlib
import io
import json
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from gpu_check import bundle, steps
from gpu_check.kernel_names import short_name
from gpu_check.report import Report
from gpu_check.runner import CUT_OFF, FAILED, NOT_RUN, PASSED, Job, Result, Step, run_steps


def shell(name: str, script: str) -> Job:
    return Job(name, ["sh", "-c", script])


class GpuCheck(unittest.TestCase):
    def setUp(self) -> None:
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.report = Report(self.folder / "out", is_rehearsal=False)

    def statuses(self) -> dict[str, str]:
        jobs = json.loads((self.folder / "out/results.json").read_text())["jobs"]
        return {job["job"]: job["status"] for job in jobs}

    def test_the_limits_fit_one_command(self) -> None:
        self.assertLessEqual(sum(step.seconds for step in steps.STEPS), 570)

    def test_a_failure_or_an_overrun_costs_no_other_job_its_result(self) -> None:
        hangs = shell("hangs", "echo so far; sleep 600")
        crashes = shell("crashes", "kill -SEGV $$")
        absent = Job("absent", [str(self.folder / "absent")])
        reads = shell("reads", f"grep -q 'CUT OFF' {self.folder}/out/report.txt")
        first = Step("first", 4, [[hangs, shell("after", "true")], [crashes, absent]])
        run_steps([first, Step("second", 60, [[reads]])], 64, self.report.add)
        expected = {"hangs": CUT_OFF, "crashes": FAILED, "absent": FAILED}
        self.assertEqual(self.statuses(), expected | {"after": PASSED, "reads": PASSED})
        self.assertIn("so far\n", (self.folder / "out/log.txt").read_text())
        self.assertTrue(self.report.has_failed())

    def test_a_sanitizer_that_refuses_the_device_is_not_run_but_one_that_finds_fails(self) -> None:
        tool = self.folder / "compute-sanitizer"
        tool.write_text(
            "#!/bin/sh\ncase $2 in memcheck) echo Device not supported; exit 1;;\n"
            "racecheck) echo 1 hazard; exit 1;; esac\n"
        )
        tool.chmod(0o755)
        with mock.patch.dict(os.environ, PATH=str(self.folder)):
            lanes = steps.sanitizer(steps.Setup(bundle.Bundle(self.folder, False), []))
        run_steps([Step("sanitizer", 60, lanes)], 60, self.report.add)
        expected = {"memcheck": NOT_RUN, "racecheck": FAILED}
        self.assertEqual(self.statuses(), expected | {"initcheck": PASSED, "synccheck": PASSED})

    def test_wrong_or_unrepeatable_gradients_are_faults(self) -> None:
        sound = {"loss_error": 0.001, "norm_error": 0.01, "gradient_error": 0.02, "repeats": True}
        gpt2 = steps.FULL_SIZE.gpt2
        self.assertEqual(steps.gradient_fault(gpt2, sound), "")
        for change in ({"gradient_error": 0.5}, {"norm_error": None}, {"repeats": False}):
            self.assertNotEqual(steps.gradient_fault(gpt2, {**sound, **change}), "")

    def test_the_table_gives_ratios_and_counts_fallbacks(self) -> None:
        gemm = "void each_tile_task<own::tiled_gemm<float>(Context const&)::{lambda(long)#1}>(long)"
        outputs: dict[str, list[dict[str, object]]] = {
            "bench gpt2": [{"step_ms": 30.0, "peak_allocated_mb": 7}],
            "compiled gpt2": [{"step_ms": 20.0, "peak_allocated_mb": 9}],
            "trace gpt2": [{"kernel": gemm, "launches": 3, "ms": 5.0}, {"idle_ms": 0.5}],
        }
        for name, records in outputs.items():
            output = "\n".join(map(json.dumps, records))
            self.report.add(Result("any", Job(name, []), PASSED, output=output))
        rows = [" ".join(line.split()) for line in self.report.table().splitlines()]
        self.assertIn("gpt2 30 20 (1.50x) - - - 0.5 3 7 9", rows)
        self.assertIn("gpt2 5 3 tiled_gemm #1", rows)
        self.assertEqual(
            short_name("void cutlass::Kernel2<a<b>>(a<b>::Params)"), "cutlass::Kernel2"
        )

    def test_a_bundle_of_60_mib_is_refused(self) -> None:
        packed = bundle.Bundle(self.folder / "bundle", False)
        packed.folder.mkdir()
        with (packed.folder / "large").open("wb") as file:
            file.truncate((60 << 20) - 1)
            self.assertEqual(bundle.check_size(packed), (60 << 20) - 1)
            file.truncate(60 << 20)
        with self.assertRaisesRegex(bundle.BundleError, r"large \(60.0\)"):
            bundle.check_size(packed)


if __name__ == "__main__":
    unittest.main()
