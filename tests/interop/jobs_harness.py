"""What the tests of gyre-jobs share. Each case has a schema and a receiver of its own."""

import http.server
import itertools
import os
import signal
import subprocess
import tempfile
import threading
import time
from typing import NamedTuple

from harness import PATIENCE, ExampleTest, program, wait_until
from postgres_server import DATABASE, Session

SCHEMAS = (f"case_{number}" for number in itertools.count())


def literal(text):
    """Any text or bytes, as SQL."""
    data = text.encode() if isinstance(text, str) else text
    return "E'" + "".join(f"\\x{byte:02x}" for byte in data) + "'"


class Request(NamedTuple):
    time: float  # by the same clock as the database's
    key: str
    path: str
    headers: object
    body: bytes


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        arrival = time.time()
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key = self.headers["Idempotency-Key"].encode("latin-1").decode(errors="surrogateescape")
        self.posted = Request(arrival, key, self.path, self.headers, body)
        self.server.requests.append(self.posted)
        status = self.server.answer(self)
        if status is None:
            self.close_connection = True
        else:
            self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)

    def log_message(self, *_):
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """`answer` gets the handler and returns a status, or None to hang up."""

    request_queue_size = 1024
    tls = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda _: 200
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the look-up of its own name
        self.server_port = self.socket.getsockname()[1]

    def get_request(self):
        sock, address = super().get_request()
        return self.tls.wrap_socket(sock, server_side=True) if self.tls else sock, address

    def handle_error(self, *_):
        pass  # instances are killed, and break requests off

    def keys(self):
        return [request.key for request in self.requests]

    def wait_for(self, count):
        wait_until(lambda: len(self.requests) >= count)

    def hold(self, status=200):
        """Answers nothing until the returned event is set."""
        release = threading.Event()
        self.answer = lambda _: status if release.wait(PATIENCE) else None
        return release


class Instance:
    def __init__(self, conninfo, flags, **options):
        self.errors = tempfile.TemporaryFile()
        command = [program("jobs"), "--database", conninfo, *flags]
        options = {"stdout": subprocess.PIPE, "stderr": self.errors, **options}
        self.process = subprocess.Popen(command, **options)

    def stderr(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def wait_ready(self):
        assert self.process.stdout.readline() == b"ready\n", self.stderr()
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def peak_memory(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if "VmHWM" in line)


class JobsTest(ExampleTest):
    def setUp(self):
        self.schema = next(SCHEMAS)
        self.conninfo = f"{DATABASE} options=-csearch_path={self.schema}"
        self.sql = self.session()
        self.sql(f"CREATE SCHEMA {self.schema}")
        self.receiver = self.new_receiver()

    def session(self):
        session = Session(self.conninfo)
        self.addCleanup(session.close)
        return session

    def new_receiver(self):
        receiver = Receiver()
        self.addCleanup(receiver.server_close)
        self.addCleanup(receiver.shutdown)
        return receiver

    def launch(self, *flags, conninfo=None, **options):
        """Starts an instance. Unless the test ends it, it must exit 0 on SIGTERM afterwards."""
        instance = Instance(conninfo or self.conninfo, flags, **options)
        self.addCleanup(self._finish_instance, instance)
        return instance

    def instance(self, *flags, **options):
        return self.launch(*flags, **options).wait_ready()

    def _finish_instance(self, instance):
        with instance.errors, instance.process:
            try:
                if instance.process.returncode is None:
                    self.assertEqual(instance.stop(), 0, instance.stderr())
            finally:
                instance.process.kill()

    def add(self, job_id, due="now()", url=None, body="", sql=None):
        values = f"{literal(job_id)}, {due}, {literal(url or self.receiver.url)}, {literal(body)}"
        (sql or self.sql)(f"INSERT INTO gyre_jobs (id, due, url, body) VALUES ({values})")

    def add_many(self, count, due="now()", body="''", prefix=""):
        self.sql(
            "INSERT INTO gyre_jobs (id, due, url, body)"
            f" SELECT '{prefix}' || n, {due}, '{self.receiver.url}', {body}"
            f" FROM generate_series(1, {count}) n"
        )

    def wait_for_rows(self, sql, rows):
        wait_until(lambda: self.sql(sql) == rows)

    def wait_until_empty(self):
        self.wait_for_rows("SELECT count(*) FROM gyre_jobs", "0")

    def error_of(self, job_id):
        """Waits for the job to have failed once."""
        sql = f"SELECT last_error FROM gyre_jobs WHERE id = {literal(job_id)}"
        wait_until(lambda: self.sql(sql))
        return self.sql(sql)
