import os
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import read_exactly, read_to_eof

MIB = 1 << 20


class Stream:
    """Numbered blocks of noise, so that loss, repetition and reordering all show."""

    def __init__(self, mebibytes):
        self.count = mebibytes
        self.noise = os.urandom(MIB)

    def blocks(self):
        block = bytearray(self.noise)
        for number in range(self.count):
            block[:8] = number.to_bytes(8, "big")
            yield block

    def send(self, sock):
        for block in self.blocks():
            sock.sendall(block)
        sock.shutdown(socket.SHUT_WR)

    def arrives(self, sock):
        received = bytearray(MIB)
        with sock.makefile("rb") as reader:
            intact = all(reader.readinto(received) == MIB and received == b for b in self.blocks())
            return intact and reader.read() == b""


class Proxy(harness.ExampleTest):
    def listen(self, backlog=16):
        listener = socket.create_server(("127.0.0.1", 0), backlog=backlog)
        self.addCleanup(listener.close)
        listener.settimeout(harness.PATIENCE)
        return listener, listener.getsockname()[1]

    def tunnel(self, *flags):
        """A proxy, and both ends of one connection through it."""
        listener, port = self.listen()
        proxy = self.start("proxy", "--to", f"localhost:{port}", *flags)
        client = self.connect(proxy)
        upstream, _ = listener.accept()
        self.addCleanup(upstream.close)
        upstream.settimeout(harness.PATIENCE)
        return proxy, client, upstream

    def test_a_gigabyte_crosses_each_way_at_once_in_little_memory(self):
        proxy, client, upstream = self.tunnel()
        up, down = Stream(1024), Stream(1024)
        with ThreadPoolExecutor(4) as pool:
            sends = [pool.submit(up.send, client), pool.submit(down.send, upstream)]
            checks = [pool.submit(up.arrives, upstream), pool.submit(down.arrives, client)]
            self.assertEqual([check.result() for check in checks], [True, True])
            for send in sends:
                send.result()
        self.assert_memory_below(proxy, 32)

    def test_a_sink_that_reads_late_holds_the_source_back(self):
        proxy, client, upstream = self.tunnel()
        stream = Stream(96)
        with ThreadPoolExecutor(1) as pool:
            send = pool.submit(stream.send, upstream)
            time.sleep(0.2)
            self.assertFalse(send.done())
            self.assertTrue(stream.arrives(client))
        self.assert_memory_below(proxy, 16)

    def test_redis_benchmark_loses_no_command(self):
        port = self.start_redis()
        proxy = self.start("proxy", "--to", f"127.0.0.1:{port}", "--threads", "2")
        for pipeline in "1", "16":
            load = ["-t", "incr", "-n", "8000", "-c", "50", "-P", pipeline, "-q"]
            result = harness.run("redis-benchmark", "-p", str(proxy.port), *load)
            self.assertEqual(result.returncode, 0, result.stderr)
        counter = harness.run("redis-cli", "-p", str(port), "get", "counter:__rand_int__")
        self.assertEqual(counter.stdout, "16000\n")

    def test_either_side_can_half_close_first(self):
        for first in 0, 1:
            _, *ends = self.tunnel()
            asker, answerer = ends[first], ends[1 - first]
            asker.sendall(b"question")
            asker.shutdown(socket.SHUT_WR)
            self.assertEqual(read_to_eof(answerer), b"question")
            answerer.sendall(b"answer")
            answerer.close()
            self.assertEqual(read_to_eof(asker), b"answer")

    def test_a_reset_is_passed_on_as_a_reset(self):
        _, client, upstream = self.tunnel()
        upstream.sendall(b"x")
        read_exactly(client, 1)
        upstream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        upstream.close()
        self.assertRaises(ConnectionResetError, read_to_eof, client)

    def test_a_silent_pair_is_closed_on_both_sides(self):
        before = time.monotonic()
        _, client, upstream = self.tunnel("--idle", "100ms")
        self.assertEqual(read_to_eof(client) + read_to_eof(upstream), b"")
        self.assertGreaterEqual(time.monotonic() - before, 0.1)

    def test_idle_also_governs_a_reader_that_stalls(self):
        for stalled in 0, 1:
            _, *ends = self.tunnel("--idle", "200ms")
            ends[1 - stalled].settimeout(20)  # well before the default write timeout
            self.assertRaises(ConnectionError, ends[1 - stalled].sendall, bytes(64 * MIB))

    def test_twenty_downloads_on_two_threads_share_the_rate(self):
        rate, count = 2_000_000, 20
        listener, port = self.listen(count)
        proxy = self.start("proxy", "--to", f"127.0.0.1:{port}", "--rate", str(rate), "--threads", "2")
        clients = [self.connect(proxy) for _ in range(count)]
        upstreams = [listener.accept()[0] for _ in clients]
        for sock in clients + upstreams:
            self.addCleanup(sock.close)
            sock.setblocking(False)

        def download(seconds):
            got, start = dict.fromkeys(clients, 0), time.monotonic()
            while time.monotonic() - start < seconds:
                for sock in select.select([], upstreams, [], 0)[1]:
                    sock.send(bytes(1 << 16))
                for sock in select.select(clients, [], [], 0.01)[0]:
                    got[sock] += len(sock.recv(MIB))
            return [each / (time.monotonic() - start) for each in got.values()]

        def keeps_the_rate():
            rates = download(1.5)
            return abs(sum(rates) - rate) <= rate / 10 and min(rates) >= rate / count / 2

        download(0.3)  # the first burst
        # A stall of the machine can spoil a period, but no period meets a wrong rate.
        self.assertTrue(any(keeps_the_rate() for _ in range(5)))

    def assert_unreachable(self, port, cause, *flags):
        proxy = self.start("proxy", "--to", f"127.0.0.1:{port}", *flags)
        self.assertRaises(ConnectionResetError, lambda: read_to_eof(self.connect(proxy)))
        self.assertIn(cause, proxy.stderr())

    def test_an_unreachable_upstream_resets_the_client_and_is_reported(self):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            self.assert_unreachable(deaf.getsockname()[1], "refused")
        _, port = self.listen(backlog=0)
        with socket.create_connection(("127.0.0.1", port)):  # fills the backlog
            self.assert_unreachable(port, "timed out", "--connect-timeout", "50ms")

    def test_a_drain_lets_a_tunnel_finish(self):
        proxy, client, upstream = self.tunnel()
        listeners = harness.listeners_on(proxy.port)
        self.assertTrue(listeners)
        proxy.process.terminate()
        harness.wait_until(lambda: listeners.isdisjoint(harness.listeners_on(proxy.port)))
        upstream.sendall(b"late")
        upstream.close()
        self.assertEqual(read_to_eof(client), b"late")
        client.close()
        self.assertEqual(proxy.wait(), 0)

    def test_bad_command_lines_get_one_line_with_the_cause(self):
        self.assert_help("proxy", "--listen", "--to", "--idle", "--connect-timeout", "--rate", "--threads")
        self.assert_refused("proxy", [], "--to")
        self.assert_refused("proxy", ["--to", ":80"], "expected an address")
        self.assert_refused("proxy", ["--to", "127.0.0.1:0"], "not port 0")
        self.assert_refused("proxy", ["--to", "127.0.0.1:99999"], "above 65535")
        self.assert_refused("proxy", ["--to", "127.0.0.1:1", "--connect-timeout", "x"], "duration")


harness.main("proxy")
