"""gyre-journal on a disk whose syncs the test delays and fails; see remote_disk.c."""

import errno
import os
import queue
import select
import socket
import sys
import threading

from harness import PATIENCE, has_been_read, listeners_on, main, wait_until
from journal_harness import JournalTest


class Sync:
    def __init__(self, sock, path):
        self.sock, self.path = sock, path

    def end(self, error=0):
        with self.sock:
            self.sock.send(bytes([error]))


class Syncs(JournalTest):
    """Syncs of the paths in `self.slow` wait in `self.syncs`. All others succeed at once."""

    def setUp(self):
        super().setUp()
        self.slow, self.syncs = set(), queue.Queue()
        os.environ["GYRE_DISK"] = f"{self.folder()}/disk"
        disk = socket.socket(socket.AF_UNIX)
        disk.bind(os.environ["GYRE_DISK"])
        disk.listen()
        thread = threading.Thread(target=self.play_disk, args=[disk], daemon=True)
        thread.start()
        self.addCleanup(disk.close)
        self.addCleanup(thread.join)
        self.addCleanup(disk.shutdown, socket.SHUT_RDWR)

    def play_disk(self, disk):
        while True:
            try:
                sock, _ = disk.accept()
            except OSError:
                return
            fd = int.from_bytes(sock.recv(4), sys.byteorder)
            sync = Sync(sock, os.readlink(f"/proc/{self.server.process.pid}/fd/{fd}"))
            if sync.path in self.slow:
                self.syncs.put(sync)
            else:
                sync.end()

    def serve(self, *flags, is_secure=False):
        super().serve(*flags, name="faulty_journal", is_secure=is_secure)
        self.addCleanup(self.slow.clear)

    def slow_down(self, topic=""):
        self.slow.add(str(self.dir / topic))

    def next_sync(self):
        return self.syncs.get(timeout=PATIENCE)

    def last_slow_sync(self):
        sync = self.next_sync()
        self.slow.clear()
        return sync

    def assert_unanswered(self, *clients):
        """Topics on both loops are served meanwhile, which also gives an answer time to come."""
        for topic in "wxyz":
            self.assertIsInstance(self.client(topic).append(b"served"), int)
        self.assertEqual(select.select([each.sock for each in clients], [], [], 0)[0], [])

    def waits_for_its_own_sync(self, is_secure):
        self.serve(is_secure=is_secure)
        first, second = self.client("a"), self.client("a")
        self.assertEqual((first.append(b"1"), second.append(b"2")), (1, 2))
        self.slow_down("a")
        first.send(b"3\n")
        sync = self.next_sync()
        second.send(b"4\n")
        self.assert_unanswered(first, second)
        sync.end()
        self.assertEqual(first.answer(), 3)
        sync = self.last_slow_sync()
        self.assertEqual(self.lines("a"), [b"1", b"2", b"3", b"4"])
        self.assert_unanswered(second)
        sync.end()
        self.assertEqual(second.answer(), 4)

    def test_line_waits_for_a_sync_that_began_after_it(self):
        self.waits_for_its_own_sync(False)

    def test_line_waits_for_a_sync_that_began_after_it_over_tls(self):
        self.waits_for_its_own_sync(True)

    def test_first_line_waits_for_the_name_of_its_file(self):
        self.serve()
        self.slow_down()
        client = self.client("a")
        client.send(b"line\n")
        sync = self.last_slow_sync()
        self.assertTrue((self.dir / "a").exists())
        self.assert_unanswered(client)
        sync.end(errno.EIO)
        self.assertRegex(client.answer(), "^error: ")
        self.slow_down()
        client = self.client("a")
        client.send(b"line\n")
        self.last_slow_sync().end()
        self.assertEqual(client.answer(), 1)

    def test_failed_sync_acknowledges_nothing_and_its_lines_are_cut_off(self):
        self.serve()
        first, second, idle = (self.client("a") for _ in range(3))
        self.assertEqual([each.append(b"kept") for each in (first, second, idle)], [1, 2, 3])
        self.slow_down("a")
        first.send(b"lost\n")
        sync = self.last_slow_sync()
        second.send(b"lost\n" * 3)
        second.sock.shutdown(socket.SHUT_WR)
        self.assert_unanswered(first, second)
        sync.end(errno.ENOSPC)
        for client in (first, second, idle):
            self.assertEqual(client.answers_until_eof(), ["error: No space left on device\n"])
        wait_until(lambda: self.lines("a") == [b"kept"] * 3)
        self.assertEqual(self.client("a").append(b"next"), 4)
        self.assertIn("topic a: No space left on device", self.server.stderr())

    def test_topic_stays_failed_until_it_could_be_repaired(self):
        self.serve()
        client = self.client("a")
        self.assertEqual(client.append(b"kept"), 1)
        self.slow_down("a")
        client.send(b"lost\n")
        self.next_sync().end(errno.ENOSPC)
        repair = self.last_slow_sync()
        late = self.client("a")
        late.send(b"lost\n")
        self.assert_unanswered(late)
        repair.end(errno.ENOSPC)
        self.assertEqual(late.answers_until_eof(), ["error: No space left on device\n"])
        self.assertEqual(self.client("a").append(b"next"), 2)
        self.assertEqual(self.lines("a"), [b"kept", b"next"])

    def test_sigterm_waits_for_a_file_to_open_and_answers_what_it_has_read(self):
        self.serve()
        self.slow_down()
        client = self.client(None)
        client.send(b"a\n" + b"line\n" * 1500 + b"torn")
        sync = self.last_slow_sync()
        wait_until(lambda: has_been_read(client.sock))
        self.server.was_stopped = True
        self.server.process.terminate()
        wait_until(lambda: not listeners_on(self.server.port))
        sync.end()
        self.assertEqual(client.answers_until_eof(), list(range(1, 1501)))
        client.close()
        self.assertEqual(self.server.wait(), 0)

    def test_stalled_disk_holds_a_crowd_back_in_bounded_memory_and_loses_nothing(self):
        self.serve()
        clients = [self.client("a") for _ in range(24)]
        self.assertEqual(clients[0].append(b"first"), 1)
        self.slow_down("a")
        clients[0].send(b"second\n")
        sync = self.last_slow_sync()
        data = (b"x" * 59_999 + b"\n") * 40
        senders = [threading.Thread(target=each.send, args=[data], daemon=True) for each in clients]
        for sender in senders:
            sender.start()
        for _ in range(5):
            self.assert_unanswered(*clients)
        sync.end()
        for sender in senders:
            sender.join(PATIENCE)
        numbers = sorted(number for client in clients for number in client.finish())
        self.assertEqual(numbers, list(range(2, 3 + 24 * 40)))
        self.assert_memory_below(self.server, 40)


if __name__ == "__main__":
    main("faulty_journal")
