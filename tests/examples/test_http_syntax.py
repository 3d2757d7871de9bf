"""gyre-http against what RFC 9112 and RFC 9110 require of a server that reads requests."""

import socket

from harness import has_been_read, main, wait_until
from http_harness import HELLO, MAX_HEAD, HttpTest, request

CHUNKED = request("/", "Transfer-Encoding: chunked")
LAST_CHUNK = b"0\r\n\r\n"


def bare(*lines):
    """A head of exactly these lines."""
    return "\r\n".join([*lines, "", ""]).encode()


class Syntax(HttpTest):
    def setUp(self):
        self.serve()

    def assert_all_refused(self, status, cause, messages):
        """Each gets `status` as the last reply, so the request behind it is never answered."""
        for message in messages:
            with self.subTest(message=message[:200]):
                client = self.client()
                client.send(message + request("/"))
                self.assertIn(cause, self.assert_last_reply(client, status).body.decode())

    def assert_all_served(self, messages):
        client = self.client()
        for message in messages:
            client.send(message + request("/bytes/1"))
            self.assertEqual([client.reply().body, client.reply().body], [HELLO, b"!"], message)

    def test_missing_host_gets_400(self):
        lines = ["GET / HTTP/1.1", "GET http://localhost/ HTTP/1.1"]
        self.assert_all_refused(400, "needs a Host", [bare(line) for line in lines])
        self.assert_all_refused(400, "needs a Host", [bare(lines[0], "Hostess: a", "Hos: a")])

    def test_missing_host_is_refused_without_waiting_for_the_body(self):
        client = self.client()
        client.send(bare("GET / HTTP/1.1", "Expect: 100-continue", "Content-Length: 5"))
        self.assert_last_reply(client, 400)

    def test_second_host_gets_400(self):
        heads = [request("/", host) for host in ["Host: localhost", "hOST: other", "Host:"]]
        heads.append(request("/", "Host: other", version="1.0"))
        self.assert_all_refused(400, "one Host", heads)

    def test_invalid_host_gets_400(self):
        hosts = ["a b", "a, b", "a/b", "me@a", "a:x", "a:1:2", "[::1", "[zz]", "[::1]x", "::1", "é"]
        heads = [bare("GET / HTTP/1.1", "Host: " + host) for host in hosts]
        self.assert_all_refused(400, "name or an address", heads)

    def test_every_form_of_host_is_served(self):
        hosts = ["", "a", "A.example:80", "a:", "my_host", "127.0.0.1:1", "[::1]", "[::1]:8", "\ta\t"]
        self.assert_all_served(bare("GET / HTTP/1.1", "hoSt:" + host) for host in hosts)

    def test_bare_cr_gets_400_wherever_it_is(self):
        whole = request("/", "A: b", "Transfer-Encoding: chunked")
        messages = [whole[:i] + b"\r" + whole[i:] + LAST_CHUNK for i in range(len(whole))]
        messages += [CHUNKED + body for body in [b"0\r;a\r\n\r\n", b"0\r\nA: \rb\r\n\r\n"]]
        self.assert_all_refused(400, "CR must be followed by LF", messages)

    def test_control_characters_get_400(self):
        controls = [chr(code) for code in [*range(32), 127] if chr(code) not in "\t\r\n"]
        heads = [request("/", f"A: {control}") for control in controls]
        heads += [request("/", "Connection: a\0"), request("/\0"), request("/", "A\0: b")]
        self.assert_all_refused(400, "control characters", heads)

    def test_space_before_the_colon_and_other_bad_names_get_400(self):
        lines = ["A : b", "A\t: b", "Content-Length : 0", "Transfer-Encoding : chunked", "A B: c"]
        lines += [": b", "A", "é: b", *(f"A{separator}: b" for separator in '"(),/;<=>?@[\\]{}')]
        self.assert_all_refused(400, "before the colon", [request("/", line) for line in lines])

    def test_folded_or_indented_header_gets_400(self):
        heads = [request("/", "A: b", fold) for fold in [" c", "\tc", " ", " Host: b"]]
        heads.append(bare("GET / HTTP/1.1", " Host: a"))
        self.assert_all_refused(400, "folding", heads)

    def test_unusual_but_valid_heads_are_served(self):
        lines = ["A:", "A: \t ", "A:b", "A: é\t\"x\"", "!#$%&'*+-.^_`|~0: b", "Content-Length:\t0\t"]
        self.assert_all_served(request("/", line) for line in lines)
        self.assert_all_served([b"\r\n\n" + request("/"), request("/").replace(b"\r\n", b"\n")])

    def test_bad_request_line_gets_400(self):
        lines = ["GET /", "GET / ", "GET  / HTTP/1.1", "GET / HTTP/1.1 ", " GET / HTTP/1.1"]
        lines += ["GET\t/ HTTP/1.1", "GET /a b HTTP/1.1", "GET /a\tb HTTP/1.1", "G(T / HTTP/1.1"]
        lines += ["GET / HTTP/1.10", "GET / HTTP/1", "Some moreGET / HTTP/1.1"]
        self.assert_all_refused(400, "METHOD TARGET", [bare(line, "Host: a") for line in lines])
        versions = ["http/1.1", "HTTP/0.9", "HTTP/9.9", "HTTP/1.x", "RTSP/1.0"]
        heads = [bare("GET / " + version, "Host: a") for version in versions]
        self.assert_all_refused(400, "version", heads)

    def test_bad_target_gets_400(self):
        for cause, targets in [
            ("starts with /", ["*", "a", "localhost:80", "?a", "ftp://a/", "http:/a", "http:a"]),
            ("no host", ["http://", "http:///a", "http://:80/"]),
            ("name or an address", ["http://me@a/", "http://a:x/"]),
            ("fragment", ["/#a", "/?a#b"]),
        ]:
            self.assert_all_refused(400, cause, map(request, targets))

    def test_absolute_target_is_served(self):
        self.assert_all_served(map(request, ["http://a:80/", "https://a/?b", "http://[::1]?b/c"]))

    def test_long_target_gets_414(self):
        self.assert_all_refused(414, "16 KiB", [request("/" + "a" * MAX_HEAD)])

    def test_unknown_method_gets_501(self):
        heads = [request("/", method=method) for method in ["BREW", "get", "GE", "GETS"]]
        self.assert_all_refused(501, "GET and HEAD", heads)

    def test_requests_about_the_whole_server_get_405(self):
        self.assertEqual(self.client().get("*", method="OPTIONS").status, 405)
        self.assert_all_refused(405, "GET and HEAD", [request("localhost:80", method="CONNECT")])

    def test_doubtful_length_gets_400(self):
        lengths = ["", "-1", "+1", "1 1", "1,1", "0x1", "1.0", "a", 2**64, "-" + "9" * 30]
        heads = [request("/", f"Content-Length: {length}") for length in lengths]
        both = ["content-lengtH: 5", "transfer-encodinG: chunked"]
        heads += [request("/", *both) + LAST_CHUNK, request("/", *both[::-1]) + LAST_CHUNK]
        self.assert_all_refused(400, "", heads)

    def test_codings_that_do_not_end_with_chunked_get_400(self):
        lists = [[""], ["gzip"], ["identity"], ["xchunked"], ["chunked;a=b"], ["chunked, gzip"]]
        lists += [["chunked, chunked"], ["chunked", "chunked"], ["chunked", "identity"]]
        heads = [request("/", *("Transfer-Encoding: " + each for each in one)) for one in lists]
        self.assert_all_refused(400, "last transfer coding", [head + LAST_CHUNK for head in heads])

    def test_unknown_coding_gets_501(self):
        head = request("/", "Transfer-Encoding: gzip, chunked")
        self.assert_all_refused(501, "only transfer coding", [head + LAST_CHUNK])

    def test_http_1_0_with_a_coding_gets_400(self):
        head = request("/", "Connection: keep-alive", "Transfer-Encoding: chunked", version="1.0")
        self.assert_all_refused(400, "HTTP/1.0", [head + LAST_CHUNK])

    def test_bad_chunks_get_400(self):
        for cause, bodies in [
            ("hexadecimal", [b"\r\n", b" 0\r\n", b"0 \r\n", b"0 a\r\n", b"0x0\r\n", b"-0\r\n"]),
            ("must have a name", [b"0;\r\n", b"0;=a\r\n"]),
            ("CRLF", [b"0\n", b"1;a\nb\r\n", b"1\r\na\n", b"0\r\n\n", b"0\r\nA: b\n"]),
            ("longer than", [b"1\r\nab\r\n", b"1\r\naXX0\r\n"]),
            ("before the colon", [b"0\r\nA : b\r\n", b"0\r\nGET / HTTP/1.1\r\n"]),
            ("16 KiB", [b"0;" + b"a" * MAX_HEAD, b"0\r\n" + b"A: b\r\n" * 3000]),
            ("", [b"1" + b"0" * 16 + b"\r\n"]),
        ]:
            self.assert_all_refused(400, cause, [CHUNKED + body + b"\r\n" for body in bodies])

    def test_unusual_but_valid_chunks_are_served(self):
        bodies = [b"00A\r\n\r\n\0\r456789\r\n000\r\n\r\n", b'1 ;a="b;c"\r\nx\r\n0;d\r\n\r\n']
        bodies += [b"0\r\nHost: b\r\nContent-Length: 9\r\n\r\n", b"1\r\na\r\n" * 9000 + LAST_CHUNK]
        self.assert_all_served(CHUNKED + body for body in bodies)
        codings = ["Transfer-Encoding: " + each for each in ["CHUNKED\t", ", chunked ,"]]
        self.assert_all_served(request("/", coding) + LAST_CHUNK for coding in codings)

    def test_body_behind_an_offer_to_upgrade_is_skipped(self):
        head = request("/", "Connection: upgrade", "Upgrade: h2c", "Content-Length: 2")
        self.assert_all_served([head + b"hi"])

    def test_continue_is_sent_only_to_those_who_expect_it(self):
        length = "Content-Length: 2"
        old = request("/", "Expect: 100-continue", "Connection: keep-alive", length, version="1.0")
        for head in [old, request("/", "Expect: nothing", length)]:
            client = self.client()
            client.send(head)
            wait_until(lambda: has_been_read(client.sock))
            client.send(b"hi")
            self.assertEqual(client.reply().body, HELLO)

    def test_refusal_of_head_has_no_body(self):
        client = self.client()
        client.send(bare("HEAD / HTTP/1.1"))
        self.assertEqual(client.head().status, 400)
        self.assertTrue(client.at_eof())

    def test_no_start_of_a_request_is_answered_before_it_is_whole(self):
        whole = CHUNKED + b"1\r\na\r\n" + LAST_CHUNK
        for cut in range(1, len(whole)):
            client = self.client()
            client.send(whole[:cut])
            client.sock.shutdown(socket.SHUT_WR)
            self.assertIn(b"incomplete", self.assert_last_reply(client, 400).body, cut)


if __name__ == "__main__":
    main("http")
