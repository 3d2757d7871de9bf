"""A real HAProxy in front of gyre-http --accept-proxy."""

import os
import socket
import subprocess

from harness import PATIENCE, main
from http_harness import Client, HttpTest, pattern, request

CONFIGURATION = """
global
    maxconn 500
listen front
    mode tcp
    bind fd@{listener}
    timeout connect {patience}s
    timeout client {patience}s
    timeout server {patience}s
    unique-id-format id-%ci
    server gyre {address} {options}
"""
CHECKS = """ check
    option httpchk GET /
    option log-health-checks"""


class HAProxy(HttpTest):
    def start_haproxy(self, options, host="127.0.0.1", family=socket.AF_INET):
        """Returns the address at which it takes clients."""
        self.need("haproxy")
        self.serve("--accept-proxy", "--threads", "2")
        with socket.create_server((host, 0), family=family, backlog=500) as listener:
            path = os.path.join(self.folder(), "haproxy.cfg")
            with open(path, "w") as file:
                where = {"listener": listener.fileno(), "address": self.server.address}
                file.write(CONFIGURATION.format(**where, options=options, patience=PATIENCE))
            command = ["haproxy", "-db", "-f", path]
            self.haproxy = subprocess.Popen(
                command, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, text=True
            )
            self.addCleanup(self.haproxy.communicate)
            self.addCleanup(self.haproxy.kill)
            return listener.getsockname()[:2]

    def assert_clients_are_known(self, front, form="%s:%d"):
        clients = [Client(socket.create_connection(front, PATIENCE)) for _ in range(50)]
        for client in clients:
            self.addCleanup(client.close)
            client.send(request("/peer") + request("/bytes/100000"))
        for client in clients:
            self.assertEqual(client.reply().body.decode(), form % client.sock.getsockname()[:2])
            self.assertTrue(client.reply().body == pattern(100000))

    def test_send_proxy(self):
        self.assert_clients_are_known(self.start_haproxy("send-proxy"))

    def test_send_proxy_v2(self):
        self.assert_clients_are_known(self.start_haproxy("send-proxy-v2"))

    def test_send_proxy_v2_with_tlvs_and_a_checksum(self):
        options = "send-proxy-v2 proxy-v2-options crc32c,unique-id"
        self.assert_clients_are_known(self.start_haproxy(options))

    def test_ipv6_clients(self):
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            self.skipTest("there is no IPv6 loopback")
        for options in ["send-proxy", "send-proxy-v2"]:
            front = self.start_haproxy(options, "::1", socket.AF_INET6)
            self.assert_clients_are_known(front, "[%s]:%d")

    def test_health_checks_pass(self):
        for options in ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c"]:
            self.start_haproxy(options + CHECKS)
            verdict = next(line for line in self.haproxy.stderr if "Health check" in line)
            self.assertIn("succeeded", verdict)


if __name__ == "__main__":
    main("http")
