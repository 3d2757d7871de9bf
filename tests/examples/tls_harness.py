"""What the end-to-end tests of TLS share: certificates from the openssl command, and clients."""

import os
import socket
import ssl
import tempfile
import unittest
from functools import cache
from pathlib import Path
from typing import NamedTuple

import harness

BUILT = os.environ.get("GYRE_HAS_TLS") == "true"
_folder = tempfile.TemporaryDirectory()


class Pair(NamedTuple):
    cert: str
    key: str

    def flags(self):
        return "--cert", self.cert, "--key", self.key

    def text(self):
        return Path(self.cert).read_text() + Path(self.key).read_text()

    def der(self):
        return ssl.PEM_cert_to_DER_cert(Path(self.cert).read_text())


def openssl(*arguments):
    result = harness.run("openssl", *arguments)
    assert result.returncode == 0, result.stderr


def _request(name, *arguments):
    pair = Pair(f"{_folder.name}/{name}.crt", f"{_folder.name}/{name}.key")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", pair.key]
    openssl("req", "-x509", *key, "-subj", f"/CN={name}", "-out", pair.cert, *arguments)
    return pair


@cache
def root(name="root"):
    return _request(name, "-addext", "keyUsage=keyCertSign")


@cache
def leaf(name="leaf", names="DNS:localhost,IP:127.0.0.1"):
    issuer = ["-CA", root().cert, "-CAkey", root().key]
    plain = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"]
    return _request(name, *issuer, *plain)


def client_context():
    context = ssl.create_default_context(cafile=root().cert)
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    return context


@unittest.skipUnless(BUILT, "built without OpenSSL")
class TlsTest(harness.ExampleTest):
    def secure(self, sock, context=None, **options):
        """Shakes hands. Reading then raises an error at an EOF without close_notify."""
        secured = (context or client_context()).wrap_socket(
            sock, server_hostname="localhost", suppress_ragged_eofs=False, **options
        )
        self.addCleanup(secured.close)
        return secured

    def connect_securely(self, server, context=None, **options):
        return self.secure(self.connect(server), context, **options)

    def assert_echoes(self, sock, text=b"hello"):
        sock.sendall(text)
        self.assertEqual(harness.read_exactly(sock, len(text)), text)

    def await_log(self, server, text, count=1):
        harness.wait_until(lambda: server.stderr().count(text) >= count)

    def reserve_port(self):
        """A port for another program, kept from everyone's port 0."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]
