"""What is run: each section's cases and contenders. With `quick`, everything is in miniature.

A contender that can do the work in several ways runs as "NAME: WAY" for each, and its best counts.
The sections' seconds add up to under eight minutes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from loads import H2load, Load, Program, RedisBenchmark, Script, Wrk
from servers import EchoServer, WholeServer

MILLION = 1_000_000


@dataclass(frozen=True)
class Run:
    contender: str
    load: Load
    server: EchoServer | WholeServer | None = None


@dataclass(frozen=True)
class Section:
    cases: dict[str, list[Run]]
    rounds: int
    seconds: int  # rounds are left out to stay within this
    screen_by: str = ""  # a metric: only gyre and those near the best in it get a second round
    alternating: tuple[str, ...] = ()  # cases whose contenders run together; see runner.py


GYRE = "gyre"
GYRE_EPOLL = "gyre on epoll"
GYRE_AT = "gyre, start_at"
LIBUV, LIBEV, LIBEVENT = "libuv", "libev", "libevent"
RING = "bare ring"
TIMERFD = "bare timerfd"
NGINX, HAPROXY, REDIS, NGHTTPD = "nginx", "HAProxy", "Redis", "nghttpd"

# ---- Timers ----

LOOPS = {
    GYRE: "gyre --variant=start",
    GYRE_AT: "gyre --variant=start_at",
    LIBUV: "libuv --variant=heap",
    LIBEV: "libev --variant=heap",
    f"{LIBEV}: lazy": "libev --variant=lazy",
    LIBEVENT: "libevent --variant=heap",
    f"{LIBEVENT}: common timeouts": "libevent --variant=common",
}
WORKLOADS = ["keep-alive", "request", "delay"]
POPULATIONS = [1000, 100_000, MILLION]
DELAYS_US = {"250 µs": 250, "1 ms": 1000, "10 ms": 10_000}
BURST = "1 million due at once"
CROWD = "1 million pending"


def timers_name(count: int, workload: str) -> str:
    size = f"{count // MILLION} million" if count >= MILLION else f"{count:,}"
    return f"{workload.capitalize()}, {size}"


def timer_runs(job: str, options: str, contenders: Iterable[str]) -> list[Run]:
    return [Run(name, Program(f"timers/{job}-{LOOPS[name]} {options}")) for name in contenders]


def population(count: int, quick: bool) -> str:
    return "--count=1000 --at-least=1" if quick else f"--count={count}"


def life(count: int, contenders: Iterable[str], quick: bool) -> dict[str, list[Run]]:
    return {
        timers_name(count, workload): timer_runs(
            "life", f"--workload={workload} {population(count, quick)}", contenders
        )
        for workload in WORKLOADS
    }


def timers(quick: bool) -> Section:
    cases = life(1000, LOOPS, quick) | life(100_000, LOOPS, quick)
    return Section(cases, rounds=7, seconds=45, screen_by="event_ns")


def million(quick: bool) -> Section:
    """The heaps are far from the best, and would take three minutes more. Lazy libev is its heap
    in all but keep-alive."""
    contenders = [name for name in LOOPS if name not in (LIBUV, LIBEV, LIBEVENT)]
    return Section(life(MILLION, contenders, quick), rounds=5, seconds=140, screen_by="event_ns")


def punctuality(quick: bool) -> Section:
    def runs(delay_us: int) -> list[Run]:
        count = 5 if quick else min(500, 400_000 // delay_us)
        program = f"timers/lateness --delay-us={delay_us} --count={count}"
        variants = {GYRE: "gyre", LIBEV: "libev", TIMERFD: "timerfd"}
        return [Run(name, Program(f"{program} --variant={way}")) for name, way in variants.items()]

    cases = {case: runs(delay_us) for case, delay_us in DELAYS_US.items()}
    burst = f"--count={1000 if quick else MILLION} --span-ms=0"
    cases[BURST] = timer_runs("stall", burst, [GYRE, LIBUV, LIBEV, LIBEVENT])
    return Section(cases, rounds=5, seconds=30)


def tasks(quick: bool) -> Section:
    program = Program(f"timers/tasks --count={10_000 if quick else MILLION}")
    return Section({CROWD: [Run(GYRE, program)]}, rounds=3, seconds=8)


def jobs(quick: bool) -> Section:
    script = Script(f"jobs/measure.py @build/examples/jobs/gyre-jobs {'--quick' * quick}")
    return Section({CROWD: [Run(GYRE, script)]}, rounds=1, seconds=40)


# ---- Whole servers ----

KEEP_ALIVE = "Keep-alive"
ONE_REQUEST = "One request a connection"
SMALL_FILE = "A 4 KiB file"
FILE = "A 1 MiB file"
PACED = "At 20,000 a second"
STREAMS = {"One stream a connection": 1, "Ten streams a connection": 10}
MESSAGES = "64 B messages"
APPENDS = "Durable appends by 100 clients"
RELAY = "A GiB relayed"


def lengths(quick: bool, contenders: int = 1, run_ms: int = 160) -> str:
    """Loads that alternate share the time that passes."""
    if quick:
        return "--warm-up-ms=0 --run-ms=10"
    return f"--warm-up-ms={30 * contenders} --run-ms={run_ms * contenders}"


def against(servers: dict, load: Load, *names: str) -> list[Run]:
    return [Run(name, load, servers[name]) for name in names or servers]


def nginx(configuration: str, is_proxy: bool = False, **settings: str) -> WholeServer:
    command = "nginx -e stderr -c @folder/configuration"
    return WholeServer(command, configuration, is_proxy, settings)


def haproxy(configuration: str, is_proxy: bool = False) -> WholeServer:
    return WholeServer("haproxy -db -f @folder/configuration", configuration, is_proxy)


def redis(durable: str) -> WholeServer:
    command = "redis-server @folder/configuration"
    return WholeServer(command, "redis.conf", settings={"durable": durable})


HTTP_SERVERS = {
    GYRE: WholeServer(
        "@build/examples/http/gyre-http --listen 127.0.0.1:@port --root @folder --defer-accept"
    ),
    NGINX: nginx("nginx-http.conf", files=""),
    HAPROXY: haproxy("haproxy-http.cfg"),
    RING: EchoServer("@build/bench/sockets/hello-liburing"),
}


def file_servers(cache: str) -> dict[str, WholeServer]:
    ways = {"read": "", "sendfile": "sendfile on;", "tcp_nopush": "sendfile on; tcp_nopush on;"}
    return {GYRE: HTTP_SERVERS[GYRE]} | {
        f"{NGINX}: {way}": nginx("nginx-http.conf", files=f"open_file_cache {cache}; {settings}")
        for way, settings in ways.items()
    }


def http(quick: bool) -> Section:
    hello = Wrk("/", "index.html", connections=100)
    paced = Program(f"servers/load-paced --rate=20000 {lengths(quick, run_ms=250)}")
    cases = {
        KEEP_ALIVE: against(HTTP_SERVERS, hello),
        ONE_REQUEST: against(HTTP_SERVERS, replace(hello, keep_alive=False), GYRE, NGINX, HAPROXY),
        SMALL_FILE: against(file_servers("off"), Wrk("/files/small", "small", connections=100)),
        FILE: against(file_servers("max=16"), Wrk("/files/large", "large", connections=10)),
        PACED: against(HTTP_SERVERS, paced, GYRE, NGINX, HAPROXY),
    }
    alternating = KEEP_ALIVE, ONE_REQUEST, SMALL_FILE, FILE
    return Section(cases, rounds=15, seconds=58, alternating=alternating)


def http2(quick: bool) -> Section:
    servers = {
        GYRE: WholeServer("@build/examples/recipes/http2 127.0.0.1:@port @folder/site.pem"),
        NGHTTPD: WholeServer(
            "nghttpd --address=127.0.0.1 --htdocs=@folder --no-rfc7540-pri @port "
            "@folder/site.pem @folder/site.pem"
        ),
    }
    cases = {
        case: against(servers, H2load(streams, 500 if quick else 15_000 + 5000 * streams))
        for case, streams in STREAMS.items()
    }
    return Section(cases, rounds=15, seconds=18, alternating=tuple(cases))


def kv(quick: bool) -> Section:
    servers = {
        GYRE: WholeServer("@build/examples/kv/gyre-kv --listen 127.0.0.1:@port"),
        REDIS: redis(durable="no"),
    }
    keys = 200 if quick else 5000
    cases = {
        test.upper(): against(servers, RedisBenchmark(test, keys, requests=4 * keys))
        for test in ("set", "get")
    }
    return Section(cases, rounds=15, seconds=12, alternating=tuple(cases))


def journal(quick: bool) -> Section:
    command = "@build/examples/journal/gyre-journal --listen 127.0.0.1:@port --dir @folder"
    load = f"servers/load-appends {lengths(quick, run_ms=400)}"
    runs = [
        Run(GYRE, Program(load), WholeServer(command)),
        Run(REDIS, Program(f"{load} --protocol=redis"), redis(durable="yes")),
    ]
    return Section({APPENDS: runs}, rounds=11, seconds=12)


def proxy(quick: bool) -> Section:
    addresses = "--listen 127.0.0.1:@port --to 127.0.0.1:@upstream"
    servers = {
        GYRE: WholeServer(f"@build/examples/proxy/gyre-proxy {addresses}", is_proxy=True),
        NGINX: nginx("nginx-proxy.conf", is_proxy=True),
        HAPROXY: haproxy("haproxy-proxy.cfg", is_proxy=True),
    }
    splicing = servers | {HAPROXY: haproxy("haproxy-splice.cfg", is_proxy=True)}
    stream = Program(f"sockets/load-stream --mib={16 if quick else 1024}")
    cases = {
        MESSAGES: against(servers, Program(f"sockets/load-echo {lengths(quick, len(servers))}")),
        RELAY: against(splicing, stream, GYRE, HAPROXY),
    }
    return Section(cases, rounds=21, seconds=26, alternating=(MESSAGES,))


# ---- Files ----

BLOCKING = "blocking loop"
LOGS = {
    "A 200 B line; libuv appends": (10, "libuv-append"),
    "A 200 B line; libuv uses offsets": (10, "libuv"),
    "One line a turn; libuv uses offsets": (1, "libuv"),
}
CACHED_READ = "A cached GiB, 64 KiB at a time"
UPLOAD = "A GiB into a file"


def file_run(contender: str, job: str, variant: str, options: str) -> Run:
    return Run(contender, Program(f"files/{job} --dir=@folder --variant={variant} {options}"))


def files(quick: bool) -> Section:
    def logs(per_turn: int, libuv: str) -> list[Run]:
        return [
            file_run(name, "log", way, f"--per-turn={per_turn} --count={100 if quick else count}")
            for name, way, count in ((GYRE, "gyre", 200_000), (LIBUV, libuv, 20_000))
        ]

    cases = {case: logs(*settings) for case, settings in LOGS.items()}
    ways = {GYRE: "gyre", LIBUV: "libuv", BLOCKING: "blocking"}
    size = f"--mib={4 if quick else 128} --passes={1 if quick else 8}"
    cases[CACHED_READ] = [file_run(name, "read", way, size) for name, way in ways.items()]
    size = f"--mib={4 if quick else 1024}"
    cases[UPLOAD] = [file_run(name, "upload", ways[name], size) for name in (GYRE, BLOCKING)]
    return Section(cases, rounds=5, seconds=28)


# ---- Echo ----

ECHO_SERVERS = {
    GYRE: EchoServer("@build/bench/sockets/echo-gyre"),
    GYRE_EPOLL: EchoServer("@build/bench/sockets/echo-gyre", backend="epoll"),
    **{name: EchoServer(f"@build/bench/sockets/echo-{name}") for name in (LIBUV, LIBEV, LIBEVENT)},
    RING: EchoServer("@build/bench/sockets/echo-liburing"),
}
ECHOES = {
    "64 B, 1 connection": (64, 1),
    "64 B, 100 connections": (64, 100),
    "64 B, 10,000 connections": (64, 10_000),
    "16 KiB, 1,000 connections": (16384, 1000),
}
ONE, HUNDRED, TEN_THOUSAND, LARGE = ECHOES
PIPELINED = "64 B, 16 pipelined"


def echo_load(case: str, quick: bool) -> str:
    size, count = ECHOES[case]
    return f"load-echo --size={size} --connections={max(count // 50, 1) if quick else count}"


def echo(quick: bool) -> Section:
    """In the crowds, serving every connection once takes longer than a load's turn would."""
    alternating = ONE, HUNDRED, PIPELINED

    def runs(case: str, load: str, serving: str = "") -> list[Run]:
        sharing = len(ECHO_SERVERS) if case in alternating else 1
        program = Program(f"sockets/{load} {lengths(quick, sharing, run_ms=120)}")
        return [
            Run(name, program, replace(server, command=f"{server.command} {serving}"))
            for name, server in ECHO_SERVERS.items()
        ]

    cases = {case: runs(case, echo_load(case, quick)) for case in ECHOES}
    cases[PIPELINED] = runs(PIPELINED, "load-echo --depth=16", serving="--write-size=64")
    return Section(cases, rounds=15, seconds=60, alternating=alternating)


# ---- Moving to another loop ----

UNMOVED, ACCEPTING = "never moved", "accepting"
BATCHES = {"One at a time": 1, "100 at a time": 100}


def moves(quick: bool) -> Section:
    servers = {
        GYRE: EchoServer("@build/bench/sockets/echo-moved"),
        UNMOVED: EchoServer("@build/bench/sockets/echo-unmoved"),
    }
    load = Program(f"sockets/{echo_load(HUNDRED, quick)} {lengths(quick, 2)}")
    cases = {HUNDRED: against(servers, load)}
    for case, batch in BATCHES.items():
        program = f"sockets/move-cost --batch={batch} --count={100 if quick else 2000}"
        variants = {GYRE: "move", ACCEPTING: "accept"}
        cases[case] = [
            Run(name, Program(f"{program} --variant={way}")) for name, way in variants.items()
        ]
    return Section(cases, rounds=15, seconds=14, alternating=(HUNDRED,))


# ---- TLS ----

TLS_SERVERS = {name: EchoServer(f"@build/bench/sockets/tls-{name}") for name in (GYRE, LIBEVENT)}
TLS_COSTS = {
    "Echo, 64 B": "--measure=echo --size=64",
    "Echo, 16 KiB": "--measure=echo --size=16384",
    "Full handshake": "--measure=full",
    "Resumed handshake": "--measure=resumed",
}
STORM = "Storm"


def tls(quick: bool) -> Section:
    cases = {
        case: against(TLS_SERVERS, Program(f"sockets/load-tls {load} {lengths(quick, 2)}"))
        for case, load in TLS_COSTS.items()
    }
    turns = "--turns=@folder/turns"
    crowd = 20 if quick else 500
    storm = Program(f"sockets/load-tls --measure=storm --connections={crowd} {turns}")
    cases[STORM] = [
        Run(name, storm, replace(server, command=f"{server.command} {turns}"))
        for name, server in TLS_SERVERS.items()
    ]
    return Section(cases, rounds=15, seconds=26, alternating=tuple(TLS_COSTS))


# ---- Memory ----

IDLE, IDLE_TLS = "TCP", "TLS"


def memory(quick: bool) -> Section:
    plain = Program(f"sockets/load-idle --connections={200 if quick else 10_000} --run-ms=1")
    secure = Program(f"sockets/load-tls --measure=idle --connections={64 if quick else 1000}")
    cases = {
        IDLE: against(ECHO_SERVERS, plain, GYRE, LIBUV, LIBEV, LIBEVENT),
        IDLE_TLS: against(TLS_SERVERS, secure),
    }
    return Section(cases, rounds=1, seconds=6)


SECTIONS: dict[str, Callable[[bool], Section]] = {
    section.__name__: section
    for section in (
        *(http2, kv, files, journal, proxy, echo, moves, tls, memory),
        *(timers, million, punctuality, tasks, jobs),
        http,  # last, since it leaves many sockets in TIME_WAIT
    )
}
