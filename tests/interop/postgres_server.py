"""A real PostgreSQL that listens only in a temporary folder, for as long as `main` runs."""

import os
import pathlib
import pwd
import signal
import subprocess
import tempfile

import harness
from harness import PATIENCE, run, wait_until

for variable in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[variable]  # they could point libpq at a database that matters

FOLDER = tempfile.TemporaryDirectory()
DATABASE = f"host={FOLDER.name} user=gyre dbname=postgres"


class Server:
    def create(self):
        self.tools = pathlib.Path(run("pg_config", "--bindir").stdout.strip())
        self.options = {"cwd": FOLDER.name}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(FOLDER.name, nobody.pw_uid, nobody.pw_gid)
            self.options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
        flags = ["--username=gyre", "--auth=trust", "--no-locale", "--no-sync"]
        command = [self.tools / "initdb", *flags, "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self.options)

    def start(self):
        command = [self.tools / "postgres", "-D", "data", "-k", FOLDER.name, "-h", "", "-F"]
        self.process = subprocess.Popen([*command, "--log-min-messages=panic"], **self.options)
        wait_until(lambda: run(self.tools / "pg_isready", "-d", DATABASE).returncode == 0)

    def stop(self, number=signal.SIGINT):
        """After SIGQUIT, the next start recovers as from a crash."""
        self.process.send_signal(number)
        self.process.wait(PATIENCE)


SERVER = Server()


class Session:
    """One connection, through psql."""

    def __init__(self, conninfo=DATABASE):
        command = [SERVER.tools / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", conninfo]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, sql):
        """Returns the rows as lines, with | between the columns."""
        self.process.stdin.write(sql.encode() + b";\n\\echo end of rows\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline().decode()) != "end of rows\n":
            assert line, f"failed: {sql[:200]}"
            lines.append(line)
        return "".join(lines).removesuffix("\n")

    def close(self):
        self.process.communicate()


def main(name):
    """As harness.main, with the server running."""
    with FOLDER:
        if "GYRE_" + name.upper() not in os.environ:
            harness.main(name)  # skips
        SERVER.create()
        try:
            SERVER.start()
            harness.main(name)
        finally:
            SERVER.stop(signal.SIGQUIT)
