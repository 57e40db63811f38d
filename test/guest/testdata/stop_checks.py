# stop_checks.py DIR TABLE holds the stop.py in a folder of shipped programs to the cases that `runnerctl exec` passes.
import json
import sys
import unittest
from pathlib import Path

sys.path.insert(0, sys.argv[1])
from stop import Process, plan


class Stops(unittest.TestCase):
    def test_each_process_gets_the_signal_in_its_turn(self):
        cases = json.loads(Path(sys.argv[2]).read_text())
        self.assertTrue(cases)
        for case in cases:
            with self.subTest(case["name"]):
                processes = {
                    p["id"]: Process(
                        p.get("parent", ""), p["program"], p.get("catches", False), p.get("catches_all", False), p.get("rank", False),
                        [set(p.get("reads", [])), set(p.get("writes", []))],
                    )
                    for p in case["processes"]
                }
                told, held = set(), set()
                for step in case["steps"]:
                    for name in step.get("ended", []):
                        del processes[name]
                    tell, held = plan(processes, told, held)
                    self.assertEqual((tell, held), (set(step["tell"]), set(step["hold"])))


unittest.main(argv=["stop_checks"])
