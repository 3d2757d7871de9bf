"""Runs a build of tls_server.c, which GYRE_TLS_SERVER names."""

import socket
import ssl
import subprocess

import harness


class TlsServer(harness.ExampleTest):
    def make_certificate(self):
        path = self.folder() + "/localhost.pem"
        request = "openssl req -x509 -newkey ed25519 -noenc -subj /CN=localhost -days 1"
        harness.run(*request.split(), "-keyout", path, "-out", path, check=True)
        return path

    def test_echoes_to_a_client_that_verifies_it(self):
        certificate = self.make_certificate()
        command = [harness.program("tls_server"), certificate]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        address = ("127.0.0.1", int(server.stdout.readline()))

        context = ssl.create_default_context(cafile=certificate)
        plain = socket.create_connection(address, harness.PATIENCE)
        with context.wrap_socket(plain, server_hostname="localhost") as client:
            client.sendall(b"ping\n")
            self.assertEqual(harness.read_exactly(client, 5), b"ping\n")


harness.main("tls_server")
