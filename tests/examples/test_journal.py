"""gyre-journal on a real disk."""

import os
import resource
import signal
import socket
import struct

from harness import PATIENCE, main, wait_until
from journal_harness import JournalTest, Writer

TOPICS = ["a", "b", "c", "d"]


class Protocol(JournalTest):
    def test_lines_are_numbered_in_each_topic_whoever_sends_them(self):
        self.serve()
        for topic in TOPICS:
            clients = [self.client(topic) for _ in range(6)]
            numbers = [client.append(b"%d" % i) for i, client in enumerate(clients * 2)]
            self.assertEqual(numbers, list(range(1, 13)))
            self.assertEqual(self.lines(topic), [b"%d" % i for i in range(12)])

    def test_line_is_stored_as_it_came_but_for_its_ending(self):
        self.serve()
        answers = self.client(None).finish(b"Aa-_9\r\none\r\n\n\r\n \x00\xff\r\r\na\rb\n")
        self.assertEqual(answers, [1, 2, 3, 4, 5])
        self.assertEqual((self.dir / "Aa-_9").read_bytes(), b"one\n\n\n \x00\xff\r\na\rb\n")

    def test_input_may_come_a_byte_at_a_time(self):
        self.serve()
        client = self.client(None)
        client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in b"slow\r\none\r\ntwo\n":
            client.send(bytes([byte]))
            self.client("other").append(b"a turn passes")
        self.assertEqual((client.finish(), self.lines("slow")), ([1, 2], [b"one", b"two"]))

    def test_bad_topic_gets_an_error_and_no_file(self):
        self.serve()
        for topic in ["", "a" * 65, "a" * 99999, ".", "../a", "a/b", "a b", "a ", "é", "a\0"]:
            answers = self.client(topic).finish(b"line\n")
            self.assertEqual(answers, ["error: a topic is 1 to 64 letters, digits, - or _\n"])
        self.assertEqual(os.listdir(self.dir), [])
        self.assertEqual(self.client("a" * 64 + "\r").append(b"line"), 1)

    def test_longest_line_passes_and_a_longer_is_refused_after_those_before(self):
        self.serve()
        longest = b"x" * 65536
        for topic, rest in zip(TOPICS, [b"y\nlater\n", b"y" * 2_000_000]):
            client = self.client(topic)
            client.send(longest + b"\r\n" + longest + b"\n" + longest + rest)
            answers = client.answers_until_eof()
            self.assertEqual(answers, [1, 2, "error: a line is longer than 65536 bytes\n"])
            self.assertTrue(self.lines(topic) == [longest] * 2)

    def test_client_that_half_closes_gets_every_answer(self):
        self.serve()
        for topic in TOPICS:
            answers = self.client(None).finish(topic.encode() + b"\n" + b"line\n" * 20000)
            self.assertTrue(answers == list(range(1, 20001)))
        self.assertEqual(self.client("a").finish(), [])
        self.assertEqual(self.client(None).finish(), [])

    def test_last_line_without_a_newline_is_refused(self):
        self.serve()
        error = "error: the last line has no newline\n"
        self.assertEqual(self.client("a").finish(b"whole\ntorn"), [1, error])
        self.assertEqual(self.client(None).finish(b"topic"), [error])
        self.assertEqual((self.dir / "a").read_bytes(), b"whole\n")

    def test_clients_that_vanish_leave_whole_lines_and_no_open_file(self):
        self.serve()
        for topic in TOPICS * 25:
            client = self.client(topic)
            client.send(b"whole\n" * 100 + b"torn")
            client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        for topic in TOPICS:
            number, *_ = self.client(topic).finish(b"last\n")
            self.assertEqual(self.lines(topic)[number - 1], b"last")
            self.assertLessEqual(set(self.lines(topic)), {b"whole", b"last"})
        wait_until(lambda: self.open_topics() == 0)

    def test_client_that_reads_no_answers_takes_little_memory(self):
        self.serve()
        client = self.client("a")
        client.sock.settimeout(0.5)
        with self.assertRaises(socket.timeout):
            for _ in range(1000):
                client.send(b"\n" * 100_000)
        self.assertEqual(self.client("b").append(b"served"), 1)
        self.assert_memory_below(self.server, 32)
        client.close()


class Files(JournalTest):
    def test_stored_format_opens_and_a_torn_last_line_is_dropped(self):
        stored = {
            "a": (b"one\n\nthree\n", 3),
            "b": (b"one\ntor", 1),
            "c": (b"\0" * 200_000, 0),
            "d": (b"many\n" * 50_000 + b"t" * 70_000, 50_000),
        }
        for topic, (content, _) in stored.items():
            (self.dir / topic).write_bytes(content)
        self.serve()
        for topic, (content, count) in stored.items():
            self.assertEqual(self.client(topic).append(b"next"), count + 1)
            self.assertTrue(self.lines(topic) == content.split(b"\n")[:count] + [b"next"])

    def test_file_without_clients_may_be_rotated(self):
        self.serve()
        self.assertEqual(self.client("a").finish(b"one\ntwo\n"), [1, 2])
        wait_until(lambda: self.open_topics() == 0)
        (self.dir / "a").rename(self.dir / "a.old")
        self.assertEqual(self.client("a").finish(b"anew\n"), [1])

    def test_topics_in_use_are_limited_but_names_are_not(self):
        self.serve("--threads", "1", "--max-topics", "2")
        first, second = self.client("a"), self.client("b")
        self.assertEqual((first.append(b"x"), second.append(b"x")), (1, 1))
        self.assertEqual(self.client("c").append(b"x"), "error: too many topics are in use\n")
        second.finish()
        for number in [1, 2]:
            for topic in "cdefg":
                wait_until(lambda: self.open_topics() == 1 and first.append(b"x"))
                self.assertEqual(self.client(topic).finish(b"x\n"), [number])

    def test_what_is_no_regular_file_fails_only_its_topic(self):
        (self.dir / "folder").mkdir()
        (self.dir / "link").symlink_to("a")
        os.mkfifo(self.dir / "fifo")
        self.serve()
        for topic in ["folder", "link", "fifo"] * 2:
            self.assertRegex(self.client(topic).append(b"x"), "^error: ")
        self.assertEqual(self.client("a").append(b"x"), 1)
        self.assertEqual(self.server.stderr().count("\n"), 3)

    def test_folder_is_made_and_not_shared(self):
        self.dir /= "new"
        self.serve()
        flags = ["--listen", "127.0.0.1:0", "--dir", str(self.dir)]
        self.assert_refused("journal", flags, "another process is using it")

    def test_bad_flags_get_one_line(self):
        self.assert_refused("journal", [], "--dir")
        self.assert_refused("journal", ["--dir", str(self.dir / "a/b")], "No such file")
        self.assert_refused("journal", ["--dir", str(self.dir), "--max-topics", "0"], "from 1")
        self.assert_help("journal", "--dir", "--threads", "--cert")


class Endings(JournalTest):
    def start_writers(self):
        clients = [(self.client(topic), topic) for topic in TOPICS * 2]
        writers = [Writer(*each, name, self.is_secure) for name, each in enumerate(clients)]
        wait_until(lambda: all(len(writer.numbers) > 100 for writer in writers))
        return writers

    def assert_nothing_acknowledged_is_lost(self, writers):
        for writer in writers:
            writer.thread.join(PATIENCE)
            self.assertFalse(writer.thread.is_alive())
        for writer in writers:
            lines = self.lines(writer.topic)
            stored = [lines[number - 1] for number in writer.numbers]
            self.assertTrue(stored == list(map(writer.line, range(len(stored)))))
            self.assertTrue(writer.numbers == sorted(writer.numbers))

    def assert_all_stored_is_acknowledged(self, writers):
        for topic in TOPICS:
            count = sum(len(writer.numbers) for writer in writers if writer.topic == topic)
            self.assertEqual(len(self.lines(topic)), count)

    def assert_numbering_goes_on(self):
        for topic in TOPICS:
            before = self.lines(topic)
            self.assertEqual(self.client(topic).append(b"next"), len(before) + 1)
            self.assertTrue(self.lines(topic) == before + [b"next"])

    def sigterm(self, is_secure):
        self.serve(is_secure=is_secure)
        writers = self.start_writers()
        self.assertEqual(self.stop(), 0)
        self.assert_nothing_acknowledged_is_lost(writers)
        self.assert_all_stored_is_acknowledged(writers)
        self.assertEqual({(each.ending, each.last_words) for each in writers}, {(None, b"")})
        self.assertEqual(self.server.stderr(), "")

    def sigkill(self, is_secure):
        self.serve(is_secure=is_secure)
        writers = self.start_writers()
        self.stop(signal.SIGKILL)
        self.assert_nothing_acknowledged_is_lost(writers)
        self.serve(is_secure=is_secure)
        self.assert_numbering_goes_on()

    def size_limit(self, is_secure):
        self.serve(is_secure=is_secure)
        writers = self.start_writers()
        limit = max((self.dir / topic).stat().st_size for topic in TOPICS) + 50_001
        pid = self.server.process.pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, before[1]))
        self.assert_nothing_acknowledged_is_lost(writers)
        for writer in writers:
            self.assertRegex(writer.last_words, b"^error: File too large\n$")
        self.assertEqual(self.client("other").append(b"served"), 1)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
        for topic in TOPICS:
            count = sum(len(writer.numbers) for writer in writers if writer.topic == topic)
            self.assertEqual(self.client(topic).append(b"next"), count + 1)
            self.assertEqual(self.lines(topic)[count:], [b"next"])

    def test_sigterm_acknowledges_all_that_it_stored(self):
        self.sigterm(False)

    def test_sigterm_acknowledges_all_that_it_stored_over_tls(self):
        self.sigterm(True)

    def test_sigkill_loses_no_acknowledged_line(self):
        self.sigkill(False)

    def test_sigkill_loses_no_acknowledged_line_over_tls(self):
        self.sigkill(True)

    def test_size_limit_loses_no_acknowledged_line(self):
        self.size_limit(False)

    def test_size_limit_loses_no_acknowledged_line_over_tls(self):
        self.size_limit(True)


if __name__ == "__main__":
    main("journal")
