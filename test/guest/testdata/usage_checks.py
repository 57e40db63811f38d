# usage_checks.py DIR checks the usage.py in a folder of shipped programs. That module changes nothing, so this needs no guest.
import json
import os
import sys
import tempfile
import time
import unittest
from math import isnan, nan
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, sys.argv[1])
import usage

T4, H100 = 15.0, 79.6


# Returns the report of a job whose GPUs had these mean loads and peaks, for as long as nvidia-smi answered.
def report(*gpus, size=T4, cpu=30, memory=8, disk=50, seconds=600, answered=None, samples=100):
    job = usage.Usage()
    job.begin("1", len(gpus))
    job.started, job.ticks, job.samples = job.started - seconds, [0, 0], samples
    for n, (load, peak) in enumerate(gpus):
        if not isnan(load):
            job.add(f"load{n}", load, 100, answered or seconds)
        if not isnan(peak):
            job.add(f"memory{n}", peak, size, answered or seconds)
    job.add("memory", memory, 16, 1)
    job.add("disk", disk, 100, 1)
    with patch.object(usage, "cpu_ticks", lambda: [cpu, 100]):
        return job.report()


class Advice(unittest.TestCase):
    def test_each_piece_is_given_and_not_in_its_nearest_case(self):
        idle, busy = (0, 0), (90, 14)
        for want, lines in [
            ("", report(busy)),
            ("GPU 0 was never seen in use. Choose an instance-type with no GPU.", report(idle, cpu=99, size=H100)),
            ("GPU 1/2 was never seen in use. Choose an instance-type with fewer GPUs.", report(busy, idle, idle)),
            ("", report((0, 0.3))),
            ("", report((0.1, 0))),
            ("", report((nan, 0))),
            ("", report((0, nan))),
            ("", report(idle, seconds=100, memory=16, disk=100)),
            ("", report(idle, answered=500)),
            ("", report(idle, samples=9)),
            ("The GPU mostly waited", report((49, 14), cpu=85)),
            ("", report((50, 14), cpu=99)),
            ("", report((10, 14), cpu=84)),
            ("", report((10, 14), busy, cpu=99)),
            ("", report((nan, 14), cpu=99)),
            ("The job would fit a GPU of 16 GB", report((90, 11.9), size=22.5)),
            ("", report((90, 12), size=22.5)),
            ("", report((90, 1))),
            ("The job would fit a GPU of 48 GB", report((90, 1), (90, 20), size=H100)),
            ("", report((90, 1), (90, nan), size=H100)),
            ("Memory nearly ran out", report(memory=14.5)),
            ("", report(memory=14.3)),
            ("The disk nearly ran out", report(disk=91)),
            ("", report(disk=90)),
        ]:
            with self.subTest(lines[0]):
                self.assertEqual([line[:len(want) or None] for line in lines[1:]], [want] if want else [])


class Figures(unittest.TestCase):
    def test_what_could_not_be_read_is_unknown(self):
        rest = "CPU 30%; memory peak 8.0 of 16.0 GiB; disk peak 50 of 100 GiB"
        for want, lines in [
            ("", report()),
            ("GPU 10% busy, peak 2.0 of 15.0 GiB; ", report((10, 2))),
            ("GPU unknown/0% busy, peak unknown/0.0 of 15.0 GiB; ", report((nan, nan), (0, 0))),
            ("GPU load unknown, peak 2.0 of 15.0 GiB; ", report((nan, 2))),
            ("GPU 10% busy, peak unknown of unknown GiB; ", report((10, nan))),
            ("GPU unknown; ", report((nan, nan))),
            ("GPU unknown; ", report((10, 2), answered=299)),
            ("GPU unknown; ", report((0, 0), samples=1)),
        ]:
            self.assertEqual(lines[0], want + rest)

    def test_a_system_that_cannot_be_read_is_unknown_too(self):
        job = usage.Usage()
        with patch.object(usage, "read", lambda _: ""), patch("host.read", lambda _: ""):
            job.begin("1", 0)
            job.sample_system("/no/such/folder")
            self.assertEqual(job.report(), ["CPU unknown; memory peak unknown of unknown GiB; disk peak unknown of unknown GiB"])

    def sample(self, job, script):
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, PATH=folder):
            Path(folder, "nvidia-smi").write_text("#!/bin/sh\n" + script)
            Path(folder, "nvidia-smi").chmod(0o755)
            job.sample_gpus()

    def test_samples_are_read_and_survive_a_restart_of_the_guard(self):
        job = usage.Usage()
        job.begin("1", 0)
        for load, used in (40, 2048), (40, 1024):
            job.due = 0
            self.sample(job, f"echo 'WARNING: infoROM is corrupted'; echo '0, {load}, {used}, 15360'; echo '1, [N/A], [Insufficient Permissions], [N/A]'")
        restarted = usage.Usage()
        vars(restarted).update(json.loads(json.dumps(vars(job))))
        self.assertIn("GPU 40%/unknown busy, peak 2.0/unknown of 15.0 GiB; ", restarted.report()[0])

    def test_a_costly_nvidia_smi_is_run_less_often(self):
        job = usage.Usage()
        job.begin("1", 1)
        with patch.object(usage, "cpu_spent", iter([0, 2, 2]).__next__):
            for _ in range(2):
                self.sample(job, "echo '0, 0, 0, 15360'")
        self.assertEqual(job.samples, 1)
        self.assertGreater(job.due - time.monotonic(), 200)


unittest.main(argv=["usage_checks"])
