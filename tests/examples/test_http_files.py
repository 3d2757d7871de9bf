"""gyre-http --root."""

import os
import pathlib
import random
import resource
import socket
import urllib.parse

from harness import main, wait_until
from http_harness import HELLO, HttpTest, request

LARGE = 1 << 30  # more than any socket buffers hold


class Files(HttpTest):
    def setUp(self):
        self.outside = pathlib.Path(self.folder())
        self.root = self.outside / "root"
        (self.root / "folder").mkdir(parents=True)
        (self.root / "a.txt").write_bytes(b"inside")
        (self.outside / "secret").write_bytes(b"outside")
        self.serve("--root", str(self.root))

    def sparse(self, name, size):
        (self.root / name).touch()
        os.truncate(self.root / name, size)

    def open_files(self):
        while True:
            try:
                return sum(each.startswith(f"{self.root}/") for each in self.server.descriptors())
            except FileNotFoundError:
                pass  # one was closed while they were being listed

    def assert_statuses(self, status, paths):
        client = self.client()
        for path in paths:
            self.assertEqual(client.get("/files/" + path).status, status, path)

    def test_files_arrive_whole_and_in_order_among_other_replies(self):
        client = self.client()
        contents = [random.Random(size).randbytes(size) for size in [0, 1, 65536, 3_000_001]]
        for number, content in enumerate(contents):
            (self.root / str(number)).write_bytes(content)
            client.send(request(f"/files/{number}") + request("/"))
        client.sock.shutdown(socket.SHUT_WR)
        expected = [body for content in contents for body in (content, HELLO)]
        self.assertTrue(client.bodies_until_eof() == expected)

    def test_crowd_gets_its_files_and_leaves_none_open(self):
        content = random.Random(1).randbytes(300_000)
        (self.root / "shared").write_bytes(content)
        clients = [self.client() for _ in range(100)]
        for client in clients:
            client.send(request("/files/shared") + request("/files/shared", "Connection: close"))
        for client in clients:
            self.assertTrue(client.bodies_until_eof() == [content] * 2)
        self.assertEqual(self.open_files(), 0)

    def test_head_has_the_length_and_type_but_no_body(self):
        self.sparse("PAGE.HTML", 3)
        self.sparse("huge", 5 << 30)
        client = self.client()
        for name, size, kind in [
            ("a.txt", 6, "text/plain"),
            ("PAGE.HTML", 3, "text/html"),
            ("huge", 5 << 30, "application/octet-stream"),
        ]:
            client.send(request("/files/" + name, method="HEAD"))
            headers = client.head().headers
            self.assertEqual((int(headers["Content-Length"]), headers["Content-Type"]), (size, kind))
        self.assertEqual(client.get("/").body, HELLO)
        self.assertEqual(self.open_files(), 0)

    def test_path_is_decoded_once(self):
        client = self.client()
        for name in ["a b", "a+b", "%41", "why?", "#1", "line\nbreak", "folder/" + "é" * 120]:
            (self.root / name).write_text(name)
            reply = client.get(f"/files/{urllib.parse.quote(name, safe='/+')}?query")
            self.assertEqual(reply.body.decode(), name)
        self.assertEqual(client.get("/files/%61%2etxt").body, b"inside")

    def test_bad_escape_gets_400(self):
        for path in ["%", "%4", "%4g", "%-1", "a.txt%00.png"]:
            self.assert_statuses(400, [path])

    def test_no_path_leads_out_of_the_root(self):
        (self.root / "relative").symlink_to("../secret")
        (self.root / "absolute").symlink_to(self.outside / "secret")
        (self.root / "up").symlink_to("..")
        ways = ["../secret", "%2e%2e/secret", "..%2Fsecret", "folder/../../secret", "../root/a.txt"]
        ways += [str(self.outside / "secret"), "relative", "absolute", "up/secret", "../missing"]
        self.assert_statuses(403, ways * 2)  # the second time, the names are in the kernel's cache

    def test_link_that_stays_inside_is_followed(self):
        (self.root / "folder/link").symlink_to("../a.txt")
        self.assertEqual(self.client().get("/files/folder/link").body, b"inside")

    def test_what_is_not_a_regular_file_gets_403_without_blocking(self):
        os.mkfifo(self.root / "fifo")
        (self.root / "loop").symlink_to("loop")
        with socket.socket(socket.AF_UNIX) as sock:
            sock.bind(str(self.root / "socket"))
        self.assert_statuses(403, ["fifo", "socket", "loop", "folder", "folder/", "."])
        self.assertEqual(self.open_files(), 0)

    def test_missing_file_gets_404(self):
        self.assert_statuses(404, ["missing", "", "a.txt/", "a.txt/b", "a" * 300, "a/" * 5000] * 2)

    def test_other_methods_get_405(self):
        self.assertEqual(self.client().get("/files/a.txt", method="DELETE").status, 405)

    def test_file_that_shrinks_resets_only_its_connection(self):
        self.sparse("shrinks", LARGE)
        self.sparse("stays", 20 << 20)
        victim, bystander = self.client(), self.client()
        victim.send(request("/files/shrinks") + request("/"))
        bystander.send(request("/files/stays"))
        victim.head()
        os.truncate(self.root / "shrinks", 1000)
        with self.assertRaises(ConnectionResetError):
            while victim.input.read(1 << 20):
                pass
        self.assertEqual(len(bystander.reply().body), 20 << 20)
        wait_until(lambda: self.open_files() == 0)

    def test_file_that_grows_is_sent_at_its_announced_length(self):
        self.sparse("grows", 20 << 20)
        client = self.client()
        client.send(request("/files/grows") + request("/"))
        client.head()
        os.truncate(self.root / "grows", LARGE)
        client.input.read(20 << 20)
        self.assertEqual(client.reply().body, HELLO)

    def test_pipelined_requests_hold_one_file_open_until_the_client_goes(self):
        self.sparse("large", LARGE)
        client = self.client()
        client.send(request("/files/large") * 200)
        client.head()
        self.client().get("/")
        self.assertIn(self.open_files(), [1, 2])  # gyre holds a copy while it waits for the disk
        client.reset()
        wait_until(lambda: self.open_files() == 0)

    def test_clients_that_leave_during_a_lookup_do_no_harm(self):
        for number in range(200):
            client = self.client()
            client.send(request(f"/files/never-seen-{number}"))
            client.reset()
        self.assertEqual(self.client().get("/files/a.txt").body, b"inside")

    def test_lack_of_descriptors_gets_503_and_passes(self):
        client = self.client()
        client.get("/")
        pid = self.server.process.pid
        before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, before[1]))
        status = client.get("/files/a.txt").status
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
        self.assertEqual((status, client.get("/files/a.txt").status), (503, 200))

    def test_drain_finishes_a_file_and_the_requests_behind_it(self):
        self.sparse("long", 20 << 20)
        client = self.client()
        client.send(request("/files/long") + request("/files/a.txt"))
        client.head()
        self.server.process.terminate()
        self.assertEqual(len(client.input.read(20 << 20)), 20 << 20)
        self.assertEqual(client.bodies_until_eof(), [b"inside"])

    def test_root_follows_a_link_that_a_deployment_switches(self):
        current, switch = self.outside / "current", self.outside / "switch"
        current.symlink_to("root")
        self.serve("--root", str(current), "--threads", "2")
        clients = [self.client() for _ in range(8)]
        for release in range(20):
            folder = self.outside / str(release)
            folder.mkdir()
            (folder / "a.txt").write_text(str(release))
            switch.symlink_to(folder)
            switch.rename(current)
            for client in clients:
                self.assertEqual(int(client.get("/files/a.txt").body), release)
        current.unlink()
        self.assert_statuses(503, ["a.txt"])
        current.symlink_to("root")
        self.assertEqual(clients[0].get("/files/a.txt").body, b"inside")
        self.assert_statuses(403, ["../secret"])

    def test_without_a_root_there_are_no_files(self):
        self.serve()
        self.assertIn(b"--root", self.client().get("/files/a.txt").body)

    def test_bad_root_gets_one_line(self):
        self.assert_refused("http", ["--root", str(self.root / "missing")], "No such file")
        self.assert_refused("http", ["--root", str(self.root / "a.txt")], "Not a directory")


if __name__ == "__main__":
    main("http")
