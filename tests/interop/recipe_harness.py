"""What the tests of the protocol recipes share. Each case runs once plain, and once over TLS."""

import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import harness
import tls_harness
from harness import PATIENCE


class Recipe(harness.Server):
    def __init__(self, name, arguments):
        self.errors = tempfile.TemporaryFile("w+")
        command = [harness.program(name), "127.0.0.1:0", *arguments]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self.errors, text=True
        )
        self.first_line = self.process.stdout.readline()
        self.host = "127.0.0.1"
        self.port = int(self.first_line.split()[1]) if self.first_line else None

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)


class Cases:
    """Mixed into a TlsTest that sets these three."""

    recipe: str
    alpn: str
    is_secure: bool

    def serve(self, hasty=False):
        """After the test it must exit 0 on SIGTERM. A hasty one has a heartbeat of 500 ms."""
        arguments = []
        if self.is_secure:
            arguments = [Path(self.folder(), "site.pem")]
            arguments[0].write_text(tls_harness.leaf().text())
        server = Recipe("hasty_" * hasty + self.recipe, arguments)
        self.addCleanup(self._finish, server)
        self.assertTrue(server.port, server.stderr())
        return server

    def url(self, server, scheme, path="/"):
        return f"{scheme}{'s' * self.is_secure}://127.0.0.1:{server.port}{path}"

    def dial(self, server):
        sock = self.connect(server)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.is_secure:
            context = tls_harness.client_context()
            context.set_alpn_protocols([self.alpn])
            sock = self.secure(sock, context)
            self.assertEqual(sock.selected_alpn_protocol(), self.alpn)
        return sock

    def send_until_blocked(self, sock, batches):
        """Sends without reading. The server has to stop taking them before they run out."""
        sock.settimeout(0.3)
        with self.assertRaises(TimeoutError):
            for batch in batches:
                sock.sendall(batch)
        sock.settimeout(PATIENCE)

    def test_bad_arguments_get_one_line(self):
        self.assert_refused(self.recipe, [], "usage")
        self.assert_refused(self.recipe, ["--help"], "usage")
        self.assert_refused(self.recipe, [f"127.0.0.1:{self.serve().port}"], "in use")
        missing = self.folder() + "/missing.pem"
        self.assert_refused(self.recipe, ["127.0.0.1:0", missing], missing)
