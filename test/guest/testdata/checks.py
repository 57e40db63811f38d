# checks.py DIR checks the guard's parts that change nothing, in a folder of shipped programs.
import os
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, sys.argv[1])
import gpu
import stall
from host import redact
from rules import Facts, stop_word, verdict

NOW = 10_000


def facts(**changes: object) -> Facts:
    f = Facts()
    vars(f).update(deadline=NOW + 301, boot_timeout=600, idle_timeout=900, stop_notice=300)
    vars(f).update(started=NOW - 599, last_worked=NOW - 899, last_busy=1, online=True)
    vars(f).update(changes)
    return f


class Rules(unittest.TestCase):
    def test_each_rule_fires_and_its_nearest_case_does_not(self) -> None:
        held = {"runner_gone": True, "failed": True, "hold_on_failure": 1000}
        for want, changes in [
            (None, {}),
            ("deadline", dict(deadline=NOW, working=True, hold_until=NOW + 1)),
            (None, dict(deadline=NOW + 1)),
            ("idle", dict(last_worked=NOW - 900)),
            (None, dict(last_worked=1, working=True)),
            (None, dict(last_worked=1, claimed=NOW - 899)),
            ("idle", dict(last_worked=1, claimed=NOW - 900)),
            (None, dict(last_worked=1, hold_until=NOW + 1)),
            ("idle", dict(last_worked=1, hold_until=NOW)),
            (None, dict(last_worked=1, online=False)),
            ("boot-timeout", dict(started=NOW - 600, online=False)),
            (None, dict(started=1)),
            ("boot-failed", dict(boot_failed=True, online=False)),
            ("bad-gpu", dict(boot_failed=True, online=False, stage="gpu")),
            ("boot-failed", dict(runner_gone=True, online=False)),
            ("runner-exit", dict(runner_gone=True)),
            (None, dict(runner_gone=True, working=True)),
            (None, dict(runner_gone=True, hold_until=NOW + 1)),
            ("drain", dict(drain=NOW)),
            (None, dict(drain=NOW, working=True)),
            ("stall", dict(working=True, stall_timeout=60, last_busy=NOW - 60)),
            (None, dict(working=True, stall_timeout=60, last_busy=NOW - 59)),
            (None, dict(working=True, stall_timeout=60, hold_until=NOW + 1)),
            (None, dict(spot=True)),
            ("shutdown", dict(shutdown=True, working=True, hold_until=NOW + 1)),
            ("deadline", dict(shutdown=True, deadline=NOW)),
            (None, dict(held, last_worked=NOW - 999)),
            ("runner-exit", dict(held, last_worked=NOW - 1000)),
            ("runner-exit", dict(held, failed=False)),
            ("runner-exit", dict(held, drain=NOW)),
            ("runner-exit", dict(held, spot=True)),
            ("deadline", dict(held, deadline=NOW)),
            ("shutdown", dict(held, shutdown=True)),
        ]:
            with self.subTest(changes):
                ending = verdict(facts(**changes), NOW)
                self.assertEqual(ending and ending[0], want)

    def test_the_stop_file_names_the_most_pressing_cause(self) -> None:
        self.assertEqual(stop_word(facts(), NOW), "")
        self.assertEqual(stop_word(facts(), NOW + 1), "deadline")
        self.assertEqual(stop_word(facts(drain=1), NOW + 1), "drain")
        self.assertEqual(stop_word(facts(drain=1, spot=True), NOW + 1), "spot")


class Redaction(unittest.TestCase):
    def test_secrets_go_and_ordinary_lines_stay(self) -> None:
        for secret in "known", "ghs_16C7e42F292c6912E7710c838347Ae178B4a", "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY":
            self.assertEqual(redact(f"key: {secret}.", ["known", ""]), "key: ***.")
        self.assertEqual(redact("http://me:p@ss@proxy:3128/", []), "http://***@proxy:3128/")
        for line in "2026-12-25 13:00:00Z: Running job: train", "/usr/lib/python3/dist-packages/torch/nn/functional.py":
            self.assertEqual(redact(line, []), line)


class GPUs(unittest.TestCase):
    def answering(self, script: str, timeout: float = 60) -> list[str]:
        os.environ["PATH"] = directory = tempfile.mkdtemp()
        if script:
            Path(directory, "nvidia-smi").write_text("#!/bin/sh\n" + script)
            Path(directory, "nvidia-smi").chmod(0o755)
        return gpu.query(timeout)[0]

    def test_a_gpu_that_was_not_counted_can_still_be_busy(self) -> None:
        self.answering("echo 'GPU-a, 15360, 7'")
        self.assertFalse(stall.gpus_are_quiet(0))

    def test_only_a_whole_answer_counts(self) -> None:
        self.assertEqual(self.answering("echo 'GPU-a, 15360, 7'; echo 'GPU-b, 81559, [N/A]'"), ["7", "[N/A]"])
        self.assertEqual(self.answering("echo 'Unable to determine the device handle for GPU0: Unknown Error'"), [])
        self.assertEqual(self.answering("echo 'GPU-a, 15360, [GPU requires reset]'"), [])
        self.assertEqual(self.answering("echo 'GPU-a, 15360, 0'; exit 15"), [])
        self.assertEqual(self.answering("exec /bin/sleep 600", timeout=1), [])
        self.assertEqual(self.answering(""), [])
        self.assertFalse(stall.gpus_are_quiet(1))
        self.assertTrue(stall.gpus_are_quiet(0))


unittest.main(argv=["checks"])
