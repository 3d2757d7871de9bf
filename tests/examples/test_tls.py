"""The example servers with --cert, against Python's ssl, curl and redis-cli."""

import os
import signal
import socket
import ssl
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import tls_harness
from harness import read_to_eof
from tls_harness import TlsTest, client_context, leaf, root

SERVERS = {"echo": [], "http": [], "kv": [], "proxy": ["--to", "localhost:1"]}
SERVERS = {name: flags for name, flags in SERVERS.items() if f"GYRE_{name.upper()}" in os.environ}
needs_http = unittest.skipUnless("http" in SERVERS, "gyre-http was not built")


class WithoutOpenssl(harness.ExampleTest):
    def test_the_flags_are_refused_in_a_build_without_openssl(self):
        for name, flags in SERVERS.items():
            for flag in "--cert", "--key", "--key-password-file", "--handshake-timeout":
                self.assert_refused(name, [*flags, flag, "1s"], f"{flag} needs TLS")
        self.assert_refused("proxy", [*SERVERS["proxy"], "--to-ca", "x"], "without OpenSSL")


if tls_harness.BUILT:
    del WithoutOpenssl  # a skip would say that this build lacks something


class Servers(TlsTest):
    def test_bad_files_get_one_line_that_names_them(self):
        for name, flags in SERVERS.items():
            self.assert_help(name, "--cert", "--key", "--key-password-file", "--handshake-timeout")
            self.assert_refused(name, [*flags, "--cert", "/no/such.pem"], "'/no/such.pem': No such")
        self.assert_refused("echo", ["--key", leaf().key], "--key needs --cert")
        self.assert_refused("echo", ["--cert", leaf().cert], "has no private key")
        self.assert_refused("echo", ["--cert", leaf().cert, "--key", root().key], "does not match")
        locked = self.folder() + "/locked.key"
        tls_harness.openssl("pkey", "-in", leaf().key, "-aes128", "-passout", "pass:x1y2", "-out", locked)
        self.assert_refused("echo", ["--cert", leaf().cert, "--key", locked], "is encrypted")

    def test_a_password_file_opens_an_old_pkcs12_and_is_read_again_on_sighup(self):
        bundle, secret = Path(self.folder(), "site.pfx"), Path(self.folder(), "secret")

        def export(pair, password):
            files = ["-in", pair.cert, "-inkey", pair.key, "-out", bundle]
            tls_harness.openssl("pkcs12", "-export", "-legacy", *files, "-passout", f"pass:{password}")

        flags = ["--cert", bundle, "--key-password-file", secret]
        export(leaf(), "open sesame ")
        self.assert_refused("echo", flags, f"the password file '{secret}': No such")
        self.assert_refused("echo", flags[2:], "--key-password-file needs --cert")
        secret.write_text("barley\n")
        self.assert_refused("echo", flags, "the password is wrong")
        secret.write_bytes(b"\xef\xbb\xbfopen sesame \r\n")
        server = self.start("echo", *flags)
        self.assert_echoes(self.connect_securely(server))
        export(leaf("renewed"), "rye")
        secret.write_text("rye")
        server.process.send_signal(signal.SIGHUP)
        self.await_log(server, "reloaded")
        self.assertEqual(self.connect_securely(server).getpeercert(True), leaf("renewed").der())

    def test_both_versions_echo_resume_on_any_thread_and_end_with_close_notify(self):
        server = self.start("echo", *leaf().flags(), "--threads", "2")
        for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
            context, session = client_context(), None
            context.maximum_version = version
            for _ in range(6):
                sock = self.connect_securely(server, context, session=session)
                self.assert_echoes(sock, os.urandom(50_000))
                self.assertEqual(sock.session_reused, session is not None)
                session = sock.session
                self.assertEqual(read_to_eof(sock.unwrap()), b"")
        self.assertEqual(server.stderr(), "")

    def test_an_idle_timeout_and_a_drain_send_close_notify(self):
        server = self.start("echo", *leaf().flags(), "--idle", "500ms")
        self.assertEqual(read_to_eof(self.connect_securely(server)), b"")
        server = self.start("echo", *leaf().flags())
        with self.connect_securely(server) as sock:
            self.assert_echoes(sock)
            server.process.terminate()
            self.assertEqual(read_to_eof(sock), b"")
        self.assertEqual(server.wait(), 0)

    def test_a_silent_client_is_dropped_at_the_handshake_timeout(self):
        for name, flags in SERVERS.items():
            server = self.start(name, *flags, *leaf().flags(), "--handshake-timeout", "50ms")
            self.assertEqual(read_to_eof(self.connect(server)), b"")
            self.await_log(server, "the handshake timed out")

    def test_sighup_swaps_the_certificate_and_a_bad_file_keeps_the_old(self):
        both = Path(self.folder(), "both.pem")
        both.write_text(leaf().text())
        server = self.start("echo", "--cert", both, "--key", both, "--threads", "2")
        early = self.connect_securely(server)
        both.write_text(leaf("renewed").text())
        server.process.send_signal(signal.SIGHUP)
        self.await_log(server, "reloaded")
        both.write_text(leaf().text()[:300])
        server.process.send_signal(signal.SIGHUP)
        self.await_log(server, f"the old certificate stays: the certificate file '{both}'")
        self.assertEqual(self.connect_securely(server).getpeercert(True), leaf("renewed").der())
        self.assert_echoes(early)

    def test_a_reload_that_blocks_holds_up_no_client(self):
        both = Path(self.folder(), "both.pem")
        both.write_text(leaf().text())
        server = self.start("echo", "--cert", both)
        both.unlink()
        os.mkfifo(both)
        with open(both, "r+b", buffering=0) as slow_disk:
            server.process.send_signal(signal.SIGHUP)
            harness.wait_until(lambda: str(both) in server.descriptors())
            self.assert_echoes(self.connect_securely(server))
            slow_disk.write(leaf("renewed").text().encode())
        self.await_log(server, "reloaded")

    def test_failed_handshakes_can_neither_flood_nor_forge_the_log(self):
        server = self.start("echo", *leaf().flags())
        self.connect(server).close()  # a health check
        for _ in range(200):
            with self.connect(server) as sock:
                sock.sendall(b"x\ngyre-echo: forged\x1b[2J\n")
                self.assertEqual(read_to_eof(sock), b"")
        self.assertEqual(server.stop(), 0)
        lines = server.stderr().splitlines()
        self.assertIn(len(lines), range(10, 70))  # ten, for each ten seconds that this took
        for line in lines:
            self.assertRegex(line, r"^gyre-echo: (127\.0\.0\.1:\d+: not TLS|\d+ failures were not)")
            self.assertNotIn("forged", line)

    def test_redis_cli_talks_to_gyre_kv(self):
        server = self.start("kv", *leaf().flags())
        cli = ["redis-cli", "--tls", "--cacert", root().cert, "-p", str(server.port)]
        self.assertEqual(harness.run(*cli, "set", "k", "v" * 50_000).stdout, "OK\n")
        self.assertEqual(harness.run(*cli, "get", "k").stdout, "v" * 50_000 + "\n")

    def curl(self, server, path):
        url = f"https://127.0.0.1:{server.port}{path}"
        return ["curl", "-sS", "--fail", "--noproxy", "*", "--cacert", root().cert, url]

    @needs_http
    def test_curl_talks_to_gyre_http_in_both_versions(self):
        server = self.start("http", *leaf().flags())
        for version in ["--tls-max", "1.2"], ["--tlsv1.3"]:
            result = harness.run(*self.curl(server, "/bytes/100000"), *version)
            self.assertEqual((len(result.stdout), result.stderr), (100_000, ""))

    @needs_http
    def test_a_download_of_300_mb_takes_little_memory(self):
        size, folder = 300_000_000, self.folder()
        with open(f"{folder}/big", "wb") as sparse:
            sparse.truncate(size)
        server = self.start("http", *leaf().flags(), "--root", folder)
        for path in "/files/big", f"/bytes/{size}":
            with subprocess.Popen(self.curl(server, path), stdout=subprocess.PIPE) as curl:
                got = sum(map(len, iter(lambda: curl.stdout.read(1 << 20), b"")))
            self.assertEqual((curl.returncode, got), (0, size))
        self.assert_memory_below(server, 64)

    @needs_http
    def test_tls_follows_a_proxy_header(self):
        server = self.start("http", *leaf().flags(), "--accept-proxy")
        plain = self.connect(server)
        plain.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.1 1234 443\r\n")
        sock = self.secure(plain)
        sock.sendall(b"GET /peer HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        self.assertIn(b"192.0.2.7:1234", read_to_eof(sock))


class Proxy(TlsTest):
    def assert_upstream_refused(self, upstream, ca, cause, *flags):
        proxy = self.start("proxy", "--to", f"localhost:{upstream}", "--to-ca", ca, *flags)
        self.assertRaises(ConnectionResetError, lambda: read_to_eof(self.connect(proxy)))
        self.await_log(proxy, f"localhost:{upstream}: ")
        self.assertIn(cause, proxy.stderr())

    def test_a_stream_and_its_half_close_cross_two_proxies_with_tls_between(self):
        echo = self.start("echo")
        far = self.start("proxy", "--to", echo.address, *leaf().flags())
        near = self.start("proxy", "--to", f"localhost:{far.port}", "--to-ca", root().cert)
        sock, data = self.connect(near), os.urandom(1 << 20) * 40
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(read_to_eof, sock)
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)
            self.assertTrue(reply.result() == data)
        for proxy in near, far:
            self.assert_memory_below(proxy, 32)
            self.assertEqual(proxy.stderr(), "")

    def test_an_upstream_is_verified_by_the_ca_and_the_name(self):
        good = self.start("echo", *leaf().flags())
        other = self.start("echo", *leaf("other", "DNS:other.test").flags())
        self.assert_upstream_refused(good.port, root("stranger").cert, "unable to get local issuer")
        self.assert_upstream_refused(other.port, root().cert, "hostname mismatch")
        self.assert_upstream_refused(self.start("kv").port, root().cert, "", "--handshake-timeout", "1s")
        self.assert_refused("proxy", ["--to", "unix:/x", "--to-ca", root().cert], "needs a host")
        self.assert_refused("proxy", ["--to", good.address, "--to-ca", "/no/such"], "the CA file")

    def test_an_upstream_that_is_dialled_by_address_is_verified_by_the_name_given(self):
        other = self.start("echo", *leaf("other", "DNS:other.test").flags())
        to = ["--to", other.address, "--to-name", "other.test"]
        self.assert_echoes(self.connect(self.start("proxy", *to, "--to-ca", root().cert)))
        self.assert_upstream_refused(other.port, root().cert, "include x.test", "--to-name", "x.test")
        self.assert_refused("proxy", to, "--to-name needs --to-ca")

    def test_a_stream_that_may_be_cut_is_not_passed_on_with_close_notify(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*leaf())
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(harness.PATIENCE)
            to = f"127.0.0.1:{listener.getsockname()[1]}"
            proxy = self.start("proxy", "--to", to, "--to-ca", root().cert, *leaf().flags())
            client = self.connect_securely(proxy)
            with context.wrap_socket(listener.accept()[0], server_side=True) as upstream:
                upstream.sendall(b"part")
        self.assertEqual(harness.read_exactly(client, 4), b"part")
        with client:
            self.assertRaises(ssl.SSLError, read_to_eof, client)

    def test_sighup_reloads_the_ca(self):
        ca = Path(self.folder(), "ca.pem")
        ca.write_text(Path(root().cert).read_text())
        echo = self.start("echo", *leaf().flags())
        proxy = self.start("proxy", "--to", echo.address, "--to-ca", ca)
        self.assert_echoes(self.connect(proxy))
        ca.write_text(Path(root("stranger").cert).read_text())
        proxy.process.send_signal(signal.SIGHUP)
        self.await_log(proxy, "reloaded")
        self.assertRaises(ConnectionResetError, lambda: read_to_eof(self.connect(proxy)))

    def test_a_client_that_fails_its_handshake_never_reaches_the_upstream(self):
        with socket.create_server(("127.0.0.1", 0)) as upstream:
            port = upstream.getsockname()[1]
            proxy = self.start("proxy", "--to", f"127.0.0.1:{port}", *leaf().flags())
            with self.connect(proxy) as sock:
                sock.sendall(b"plain")
                self.assertEqual(read_to_eof(sock), b"")
            upstream.setblocking(False)
            self.assertRaises(BlockingIOError, upstream.accept)


harness.main("echo")
