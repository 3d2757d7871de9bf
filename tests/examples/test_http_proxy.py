"""gyre-http --accept-proxy. The protocol's details are tested in tests/filter."""

import contextlib

from harness import main, wait_until
from http_harness import HttpTest, request

V1 = b"PROXY TCP4 192.0.2.1 192.0.2.2 4321 80\r\n"
V2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x21\0\x24" + (bytes(15) + b"\1") * 2 + b"\0\7\0\x50"


class AcceptProxy(HttpTest):
    def test_peer_is_the_client_that_the_header_names(self):
        self.serve("--accept-proxy")
        for header, peer in [(V1, b"192.0.2.1:4321"), (V2, b"[::1]:7")]:
            client = self.client()
            client.send(header + request("/peer"))
            self.assertEqual([client.reply().body, client.get("/peer").body], [peer] * 2)

    def test_client_without_the_header_gets_nothing_and_the_log_says_why(self):
        self.serve("--accept-proxy")
        client = self.client()
        client.send(request("/"))
        with contextlib.suppress(ConnectionResetError):
            self.assertTrue(client.at_eof())
        client.close()
        wait_until(lambda: "no PROXY header" in self.server.stderr())

    def test_header_is_not_believed_without_the_flag(self):
        self.serve()
        client = self.client()
        client.send(V1 + request("/peer"))
        self.assert_last_reply(client, 400)

    def test_drain_answers_a_client_that_is_in_the_middle_of_its_header(self):
        self.serve("--accept-proxy", "--grace", "never")
        idle, late = self.client(), self.client()
        idle.send(V1)
        late.send(V1[:10])
        idle.get("/")
        self.server.process.terminate()
        while "Connection" not in idle.get("/").headers:
            pass
        late.send(V1[10:] + request("/"))
        self.assert_last_reply(late, 200)


if __name__ == "__main__":
    main("http")
