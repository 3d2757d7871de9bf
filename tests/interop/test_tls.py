"""gyre's TLS against OpenSSL's and GnuTLS's command-line tools, and against nginx."""

import contextlib
import os
import socketserver
import subprocess
import threading
from pathlib import Path

import harness
from harness import read_to_eof
from tls_harness import TlsTest, leaf, root

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_protocols {version};
        ssl_certificate {pair.cert};
        ssl_certificate_key {pair.key};
        add_header X-Tls "$ssl_protocol $ssl_server_name $ssl_session_reused";
        root .;
    }}
}}
"""


class GreetAndEcho(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            self.request.sendall(b"hello\n")
            while data := self.request.recv(4096):
                self.request.sendall(data)


class Tools(TlsTest):
    def launch(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, text=True, **pipes, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def converse(self, *command):
        """Has a client send a line and see it echoed, and returns all that it printed."""
        client = self.launch("timeout", str(harness.PATIENCE), *command)
        print("marco", file=client.stdin, flush=True)
        output = ""
        while not output.endswith("marco\n") and (line := client.stdout.readline()):
            output += line
        client.stdin.close()
        output += client.stdout.read()
        self.assertEqual(client.wait(), 0, output)
        self.assertIn("marco\n", output)
        return output

    def proxy_to(self, port):
        harness.wait_until(lambda: harness.listeners_on(port))
        return self.start("proxy", "--to", f"localhost:{port}", "--to-ca", root().cert)

    def get(self, proxy, path):
        sock = self.connect(proxy)
        sock.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        with sock:
            return read_to_eof(sock)

    def test_openssl_s_client_verifies_echoes_and_resumes(self):
        server = self.start("echo", *leaf().flags())
        session = self.folder() + "/session"
        client = ["openssl", "s_client", "-connect", server.address, "-CAfile", root().cert]
        client += ["-verify_return_error", "-verify_hostname", "localhost"]
        for flag, version in ("-tls1_2", "TLSv1.2"), ("-tls1_3", "TLSv1.3"):
            self.assertIn(f"New, {version}", self.converse(*client, flag, "-sess_out", session))
            self.assertIn(f"Reused, {version}", self.converse(*client, flag, "-sess_in", session))
        self.assertEqual(server.stderr(), "")

    def test_gnutls_cli_verifies_echoes_resumes_and_sees_close_notify(self):
        # It sends nothing before it resumes, so only a server that speaks first gives it a ticket.
        upstream = socketserver.ThreadingTCPServer(("127.0.0.1", 0), GreetAndEcho)
        threading.Thread(target=upstream.serve_forever, args=[0.01]).start()
        self.addCleanup(upstream.server_close)
        self.addCleanup(upstream.shutdown)
        to = f"127.0.0.1:{upstream.server_address[1]}"
        server = self.start("proxy", "--to", to, *leaf().flags())
        client = ["gnutls-cli", "--x509cafile", root().cert, "--resume", "-p", str(server.port)]
        for version in "TLS1.2", "TLS1.3":
            priority = f"NORMAL:-VERS-ALL:+VERS-{version}"
            wait = ["--waitresumption"] if version == "TLS1.3" else []
            output = self.converse(*client, *wait, "--priority", priority, "127.0.0.1")
            for fact in version, "is trusted", "This is a resumed session", "Peer has closed":
                self.assertIn(fact, output)
        self.assertEqual(server.stderr(), "")

    def test_the_proxy_reaches_openssl_s_server(self):
        for flag, version in ("-tls1_2", b"TLSv1.2"), ("-tls1_3", b"TLSv1.3"):
            port = self.reserve_port()
            pair = ["-cert", leaf().cert, "-key", leaf().key]
            self.launch("openssl", "s_server", "-www", flag, "-accept", f"127.0.0.1:{port}", *pair)
            proxy = self.proxy_to(port)
            self.assertIn(b"New, " + version, self.get(proxy, "/"))
            self.assertIn(b"Reused, " + version, self.get(proxy, "/"))

    def test_the_proxy_reaches_nginx_by_name_and_resumes(self):
        for version in "TLSv1.2", "TLSv1.3":
            folder, port, data = self.folder(), self.reserve_port(), os.urandom(3_000_000)
            Path(folder, "data").write_bytes(data)
            settings = NGINX.format(port=port, version=version, pair=leaf())
            Path(folder, "nginx.conf").write_text(settings)
            self.launch("nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr")
            proxy = self.proxy_to(port)
            for resumed in ".", "r":
                head, _, body = self.get(proxy, "/data").partition(b"\r\n\r\n")
                self.assertIn(f"X-Tls: {version} localhost {resumed}", head.decode())
                self.assertTrue(body == data)
            self.assertEqual(proxy.stderr(), "")


harness.main("proxy")
