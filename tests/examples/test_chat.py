"""gyre-chat, end to end."""

import contextlib
import selectors
import socket
import threading
import zlib

import harness
from harness import PATIENCE, read_exactly, read_to_eof

MAX_LINE = 65536


def read_together(socks, size, take):
    """Reads `size` bytes from each socket as they come, and gives them to take(index, bytes)."""
    left = [size] * len(socks)
    with selectors.DefaultSelector() as selector:
        for index, sock in enumerate(socks):
            selector.register(sock, selectors.EVENT_READ, index)
        while selector.get_map():
            ready = selector.select(PATIENCE)
            assert ready, f"still missing {left}"
            for key, _ in ready:
                piece = key.fileobj.recv(min(left[key.data], 1 << 20))
                assert piece, f"reader {key.data} was dropped with {left[key.data]} bytes to go"
                take(key.data, piece)
                left[key.data] -= len(piece)
                if left[key.data] == 0:
                    selector.unregister(key.fileobj)


class Chat(harness.ExampleTest):
    def serve(self, *flags):
        self.server = self.start("chat", "--threads", "2", *flags)

    def join(self, count):
        """Clients that the server has accepted."""
        before = self.sockets()
        socks = [self.connect(self.server) for _ in range(count)]
        harness.wait_until(lambda: self.sockets() == before + count)
        return socks

    def sockets(self):
        while True:
            with contextlib.suppress(FileNotFoundError):
                return sum(name.startswith("socket:") for name in self.server.descriptors())

    def in_background(self, work, *arguments):
        thread = threading.Thread(target=work, args=arguments)
        thread.start()
        self.addCleanup(thread.join)
        return thread

    def assert_all_get(self, readers, text):
        sums = [0] * len(readers)

        def add(index, piece):
            sums[index] = zlib.crc32(piece, sums[index])

        read_together(readers, len(text), add)
        self.assertEqual(set(sums), {zlib.crc32(text)})

    def test_a_line_reaches_everyone_else_with_no_greeting_and_no_echo(self):
        self.serve()
        talker, second, *others = self.join(12)
        talker.sendall(b"one\ntwo\r\n\nthr")
        self.assert_all_get([second, *others], b"one\ntwo\r\n\n")
        second.sendall(b"between\n")
        self.assert_all_get([talker, *others], b"between\n")
        talker.sendall(b"ee\n")
        self.assert_all_get([second, *others], b"three\n")

    def test_a_last_line_needs_no_ending(self):
        self.serve()
        talker, reader = self.join(2)
        talker.sendall(b"good\nbye")
        talker.shutdown(socket.SHUT_WR)
        self.assert_all_get([reader], b"good\nbye\n")
        self.assertEqual(read_to_eof(talker), b"")

    def test_only_a_line_past_the_limit_drops_its_talker(self):
        self.serve()
        reader, ended, endless = self.join(3)
        longest = b"x" * MAX_LINE + b"\n" + b"y" * MAX_LINE + b"\r\n"
        self.in_background(ended.sendall, longest + b"z" * (MAX_LINE + 1) + b"\nunheard\n")
        self.assert_all_get([reader, endless], longest)
        self.assertIn(b"at most 65536 bytes", read_to_eof(ended))
        endless.sendall(b"z" * (MAX_LINE + 1))
        self.assertIn(b"at most 65536 bytes", read_to_eof(endless))
        self.connect(self.server).sendall(b"next\n")
        self.assert_all_get([reader], b"next\n")

    def test_12_mb_reach_60_readers_beside_five_that_never_read(self):
        self.serve()
        talker, *socks = self.join(66)
        text = b"".join(b"%099d\n" % number for number in range(120_000))
        self.in_background(talker.sendall, text)
        self.assert_all_get(socks[5:], text)
        self.assert_memory_below(self.server, 32)
        for deaf in socks[:5]:
            with self.assertRaises(ConnectionResetError):
                read_to_eof(deaf)

    def test_a_talker_waits_for_a_reader_that_is_in_no_hurry(self):
        self.serve("--stall", "never")
        talker, reader = self.join(2)
        line, count = b"x" * 999 + b"\n", 0
        talker.settimeout(0.2)
        with contextlib.suppress(TimeoutError):
            while count < 100_000:
                talker.sendall(line)
                count += 1
        self.assertLess(count, 100_000)
        self.assertEqual(read_exactly(reader, count * len(line)), line * count)
        self.assert_memory_below(self.server, 32)

    def test_tiny_lines_of_many_talkers_come_in_one_order_in_little_memory(self):
        self.serve("--stall", "never")
        talkers, readers = self.join(200), self.join(8)
        lines = [[b"%c%c\n" % (32 + i, 32 + n % 200) for n in range(1000)] for i in range(200)]
        size = len(b"".join(lines[0]))
        others = self.in_background(read_together, talkers, 199 * size, lambda *_: None)
        for start in range(0, 1000, 100):
            for talker, own in zip(talkers, lines):
                talker.sendall(b"".join(own[start : start + 100]))
        heard = [bytearray() for _ in readers]
        read_together(readers, 200 * size, lambda index, piece: heard[index].extend(piece))
        others.join()
        self.assertTrue(all(text == heard[0] for text in heard))
        by_talker = sorted(bytes(heard[0]).splitlines(keepends=True), key=lambda line: line[0])
        self.assertTrue(by_talker == [line for own in lines for line in own])
        self.assert_memory_below(self.server, 32)

    def test_help_states_the_limits(self):
        self.assert_help("chat", "--stall", "--threads", str(MAX_LINE))


if __name__ == "__main__":
    harness.main("chat")
