"""What the tests of gyre-http share."""

import collections
import contextlib
import re
import shutil
import socket
import struct

from harness import ExampleTest

Reply = collections.namedtuple("Reply", "status headers body")
HELLO = b"hello\n"
MAX_HEAD = 16 * 1024


def pattern(size):
    """The body of /bytes/SIZE."""
    return (bytes(range(33, 33 + 89)) * (size // 89 + 1))[:size]


def request(path, *headers, method="GET", version="1.1"):
    lines = [f"{method} {path} HTTP/{version}", "Host: localhost", *headers, "", ""]
    return "\r\n".join(lines).encode()


def head_of_size(size):
    return request("/", "Filler: " + "x" * (size - len(request("/", "Filler: "))))


class Client:
    def __init__(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock, self.input, self.send = sock, sock.makefile("rb"), sock.sendall

    def close(self):
        self.input.close()
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def at_eof(self):
        """Waits for more input or for EOF. A reset raises."""
        return not self.input.peek(1)

    def head(self):
        line = self.input.readline()
        found = re.fullmatch(rb"HTTP/1\.1 (\d{3}) [A-Za-z ]+\r\n", line)
        assert found, line
        lines = iter(self.input.readline, b"\r\n")
        headers = dict(line.decode().rstrip().split(": ", 1) for line in lines)
        return Reply(int(found[1]), headers, None)

    def reply(self):
        head = self.head()
        size = int(head.headers["Content-Length"])
        body = self.input.read(size)
        assert len(body) == size, f"{len(body)} of {size} bytes"
        return head._replace(body=body)

    def get(self, path, *headers, **options):
        self.send(request(path, *headers, **options))
        return self.reply()

    def bodies_until_eof(self):
        bodies = []
        while not self.at_eof():
            bodies.append(self.reply().body)
        return bodies


class HttpTest(ExampleTest):
    def serve(self, *flags):
        self.server = self.start("http", *flags)
        self.url = f"http://{self.server.address}"

    def client(self):
        client = Client(self.connect(self.server))
        self.addCleanup(client.close)
        return client

    def client_in_time(self, requests):
        """Has sent `requests`, trying again if a busy machine let a short --idle strike first."""
        for _ in range(100):
            client = self.client()
            with contextlib.suppress(ConnectionError):
                client.send(requests)
                if not client.at_eof():
                    return client
        self.fail("the server never answered")

    def need(self, tool):
        if not shutil.which(tool):
            self.skipTest(f"{tool} is not installed")

    def parse_metrics(self, text):
        """Checks the exposition format, and returns {name: {labels: value}}."""
        self.assertTrue(text.endswith("\n"))
        metrics = {}
        for family in text.split("# HELP ")[1:]:
            help_line, type_line, *samples = family.splitlines()
            name = re.fullmatch(r"(gyre_[a-z_]+) [^\\]+", help_line)[1]
            kind = "counter" if name.endswith("_total") else "gauge"
            self.assertEqual(type_line, f"# TYPE {name} {kind}")
            self.assertNotIn(name, metrics)
            sample = re.compile(name + r'\{(thread="\d+"(?:,reason="\w+")?)\} (\d+(?:\.\d+)?)')
            found = [sample.fullmatch(line) for line in samples]
            self.assertTrue(all(found), samples)
            metrics[name] = {each[1]: float(each[2]) for each in found}
            self.assertEqual(len(metrics[name]), len(samples), "a series is repeated")
        return metrics

    def metrics(self):
        client = self.client_in_time(request("/metrics"))
        reply = client.reply()
        client.close()
        return self.parse_metrics(reply.body.decode())

    def closes(self, reason):
        series = self.metrics()["gyre_closes_total"]
        return sum(count for labels, count in series.items() if f'"{reason}"' in labels)

    def assert_last_reply(self, client, status):
        reply = client.reply()
        self.assertEqual((reply.status, reply.headers.get("Connection")), (status, "close"), reply)
        self.assertTrue(client.at_eof())
        client.close()
        return reply
