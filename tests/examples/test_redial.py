"""gyre-redial, end to end."""

import subprocess
import time

from harness import ExampleTest, main, program, run

TIMELINE = """\
00:00.5  round 1, try 1 of 3: no answer
01:00.5  round 1, try 2 of 3: no answer
02:00.5  round 1, try 3 of 3: no answer
05:00.0  round 2, try 1 of 3: no answer
06:00.0  round 2, try 2 of 3: answered
10:00.0  round 3, try 1 of 3: no answer
11:00.0  round 3, try 2 of 3: no answer
12:00.0  round 3, try 3 of 3: no answer
"""


class Redial(ExampleTest):
    def test_prints_the_whole_timeline_without_waiting(self):
        result = run(program("redial"))
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, TIMELINE, ""))

    def test_real_time_waits_for_the_first_call(self):
        start = time.monotonic()
        command = [program("redial"), "--real-time"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as redial:
            try:
                self.assertIn("round 1, try 1 of 3", redial.stdout.readline())
                self.assertGreaterEqual(time.monotonic() - start, 0.5)
                self.assertIsNone(redial.poll())
            finally:
                redial.kill()

    def test_output_that_is_lost_is_an_error(self):
        for flags in [], ["--help"]:
            with open("/dev/full", "w") as full:
                command = [program("redial"), *flags]
                result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
            self.assertEqual(result.returncode, 1)
            self.assertIn("cannot write the output", result.stderr)

    def test_explains_its_flags(self):
        self.assert_help("redial", "--real-time")
        self.assert_refused("redial", ["--fast"], "--fast")
        self.assert_refused("redial", ["--real-time=yes"], "takes no value")


main("redial")
