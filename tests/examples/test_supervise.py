"""gyre-supervise: restarts, prefixed output and an orderly stop."""

import re
import signal
import subprocess

from harness import PATIENCE, ExampleTest, main, program, wait_until


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Supervise(ExampleTest):
    def supervise(self, *arguments):
        pipe = subprocess.PIPE
        process = subprocess.Popen([program("supervise"), *arguments], stdout=pipe, stderr=pipe)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.terminate)
        return process

    def stop(self, process):
        """Returns the rest of its output, and its complaints."""
        process.terminate()
        output, errors = process.stdout.read(), process.stderr.read()
        self.assertEqual(process.wait(PATIENCE), 0)
        return output, errors.decode()

    def test_a_command_that_exits_is_restarted_with_a_growing_back_off(self):
        process = self.supervise("--back-off", "10ms", "--max-back-off", "1m", "job=exit 3")
        lines = [process.stderr.readline().decode() for _ in range(4)]
        waits = [re.search(r"job exited with 3; .* in (\S+) s", line)[1] for line in lines]
        self.assertEqual(waits, ["0.01", "0.02", "0.04", "0.08"])
        self.stop(process)

    def test_lines_are_whole_prefixed_and_plain_text(self):
        command = r"printf 'ha'; sleep 0.1; printf 'lf\r\n\033[2J\rb | x\n'; exec sleep 600"
        process = self.supervise("a=" + command, "WORD=err; echo $WORD >&2; exec sleep 600")
        lines = sorted(process.stdout.readline() for _ in range(3))
        self.assertEqual(lines, [b"2 | err\n", b"a | ?[2J?b | x\n", b"a | half\n"])
        self.stop(process)

    def test_an_endless_line_is_broken_and_the_last_needs_no_newline(self):
        process = self.supervise("--back-off", "30s", "a=head -c 10000 /dev/zero | tr '\\0' x")
        lines = [process.stdout.readline() for _ in range(3)]
        self.assertEqual(lines, [b"a | " + b"x" * count + b"\n" for count in (4096, 4096, 1808)])
        self.stop(process)

    def test_a_stop_lets_commands_finish_and_kills_those_that_will_not(self):
        process = self.supervise(
            "--stop-timeout", "2s",
            "polite=trap 'echo bye; exit 0' TERM; sleep 600 & echo $!; wait",
            "stubborn=trap '' TERM; sleep 600 & echo $!; wait",
        )
        grandchildren = [int(process.stdout.readline().split()[-1]) for _ in range(2)]
        output, errors = self.stop(process)
        self.assertEqual(output, b"polite | bye\n")
        self.assertIn("polite exited with 0\n", errors)
        self.assertIn("stubborn was killed by signal 9\n", errors)
        wait_until(lambda: not any(map(is_running, grandchildren)))

    def test_a_command_that_dies_leaves_no_worker_behind(self):
        process = self.supervise("--back-off", "30s", "sleep 600 & echo $!; kill -KILL $$")
        worker = int(process.stdout.readline().split()[-1])
        wait_until(lambda: not is_running(worker))
        self.stop(process)

    def test_a_second_signal_does_not_wait(self):
        process = self.supervise("--stop-timeout", "10m", "trap '' TERM; echo $$; exec sleep 600")
        pid = int(process.stdout.readline().split()[-1])
        process.send_signal(signal.SIGINT)
        self.stop(process)
        self.assertFalse(is_running(pid))

    def test_losing_its_output_stops_the_commands(self):
        process = self.supervise("exec yes")
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE), 1)
        self.assertIn(b"cannot write", process.stderr.read())

    def test_bad_command_lines_are_refused(self):
        self.assert_help("supervise", "--back-off", "COMMAND")
        self.assert_refused("supervise", [], "at least one command")
        self.assert_refused("supervise", ["web= "], "web is empty")
        self.assert_refused("supervise", ["--back-off", "0", "true"], "above 0")


main("supervise")
