"""gyre-http under a stand-in for systemd, and as the successor of an older release."""

import configparser
import os
import shlex
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import harness
from http_harness import HELLO
from restart_harness import RestartTest

UNIT = Path(__file__).parents[2] / "examples/http/gyre-http.service"
CREDENTIALS = struct.Struct("iII")


class Notify(RestartTest):
    def supervise(self, name=None):
        """Listens as systemd does. The programs that the test starts inherit the variable."""
        name = name or self.folder() + "/notify"
        self.supervisor = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(self.supervisor.close)
        self.supervisor.settimeout(harness.PATIENCE)
        self.supervisor.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.supervisor.bind(name.replace("@", "\0"))
        os.environ["NOTIFY_SOCKET"] = name
        self.addCleanup(os.environ.pop, "NOTIFY_SOCKET")

    def hear(self):
        """The next message: who sent it, and its assignments."""
        data, control, _, _ = self.supervisor.recvmsg(4096, socket.CMSG_SPACE(CREDENTIALS.size))
        sender = CREDENTIALS.unpack(control[0][2])[0]
        return sender, dict(line.split("=") for line in data.decode().split("\n"))

    def expect_reloading(self, pid, since):
        sender, message = self.hear()
        self.assertEqual((sender, message["RELOADING"]), (pid, "1"))
        self.assertTrue(since <= int(message["MONOTONIC_USEC"]) <= time.monotonic_ns() // 1000)

    def test_the_units_commands_start_and_reload_it(self):
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(UNIT)
        service = unit["Service"]
        self.assertEqual(service["Type"], "notify")
        *_, reload_signal, _ = shlex.split(service["ExecReload"])
        self.supervise()
        self.launch(self.link, *shlex.split(service["ExecStart"])[1:], "--listen", "127.0.0.1:0")
        self.assertEqual(self.hear(), (self.pid, {"READY": "1"}))
        self.address = self.first.stdout.readline().split()[2]
        for _ in range(2):
            since = time.monotonic_ns() // 1000
            os.kill(self.pid, signal.Signals["SIG" + reload_signal.lstrip("-")])
            self.expect_reloading(self.pid, since)
            successor, message = self.hear()
            self.assertNotEqual(successor, self.pid)
            self.assertEqual(message, {"MAINPID": str(successor), "READY": "1"})
            self.assertEqual(self.hear(), (self.pid, message))
            self.await_exit()
            self.pid = successor
            self.assertEqual(self.fetch(), HELLO)
        self.stop()

    def test_after_a_failed_reload_the_old_process_is_ready_again(self):
        self.supervise(f"@gyre-notify-{os.getpid()}")
        os.environ["WATCHDOG_PID"] = "1"
        self.addCleanup(os.environ.pop, "WATCHDOG_PID")
        self.serve()
        self.hear()
        self.replace_program("exit ${WATCHDOG_PID:-7}")
        os.kill(self.pid, signal.SIGUSR2)
        self.expect_reloading(self.pid, 0)
        self.assertEqual(self.hear(), (self.pid, {"MAINPID": str(self.pid), "READY": "1"}))
        harness.wait_until(self.log)
        self.assertIn("status 7", self.log())
        self.stop()

    def test_a_successor_with_another_address_serves_there_and_drops_the_old(self):
        old, new = (Path(self.folder(), name) for name in ("old.sock", "new.sock"))
        self.serve(address=f"unix:{old}")
        self.replace_program(f"exec {harness.program('http')} --listen unix:{new}")
        self.announcement = self.announcement.replace(str(old), str(new))
        self.restart()
        self.assertFalse(old.exists())
        self.address = f"unix:{new}"
        self.assertEqual(self.fetch(), HELLO)
        self.stop()

    def test_it_succeeds_a_server_that_speaks_as_release_0_2_does(self):
        self.supervise()
        ours, theirs = socket.socketpair()
        with ours, theirs, socket.create_server(("127.0.0.1", 0)) as listener:
            self.address = f"127.0.0.1:{listener.getsockname()[1]}"
            fds = listener.fileno(), theirs.fileno()
            script = f'exec 20<&{fds[0]} 21<&{fds[1]} 3<&20 4<&21 20<&- 21<&-; exec "$@"'
            variables = {"GYRE_HANDOVER": f"b{os.fstat(fds[0]).st_ino}=*", "GYRE_READY_FD": "4"}
            command = ["bash", "-c", script, "bash", self.link, "--listen", self.address]
            successor = subprocess.Popen(
                command, pass_fds=fds, env=os.environ | variables, stdout=subprocess.DEVNULL
            )
            self.addCleanup(successor.wait)
            self.addCleanup(successor.terminate)
            ours.settimeout(harness.PATIENCE)
            self.assertEqual(ours.recv(1), b"\n")
        self.supervisor.setblocking(False)  # it has been told already
        ready = {"MAINPID": str(successor.pid), "READY": "1"}
        self.assertEqual(self.hear(), (successor.pid, ready))
        self.assertEqual(self.fetch(), HELLO)


if __name__ == "__main__":
    harness.main("http")
