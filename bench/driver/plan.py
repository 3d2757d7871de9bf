"""What is run: each section's cases and contenders. With `quick`, everything is in miniature.

The sections' seconds add up to under 30 minutes.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from loads import Program, RedisBenchmark, Wrk
from servers import EchoServer, WholeServer

MILLION = 1_000_000


@dataclass(frozen=True)
class Run:
    contender: str
    load: Program | Wrk | RedisBenchmark
    server: EchoServer | WholeServer | None = None
    rounds: float = math.inf  # it takes part in no more than the first so many


@dataclass(frozen=True)
class Section:
    cases: dict[str, list[Run]]
    rounds: int
    seconds: int  # on a slow machine, rounds are left out to stay within this
    screen_by: str = ""  # a metric: only gyre and those near the best in it get a second round


def only_first(rounds: int, runs: list[Run], *contenders: str) -> list[Run]:
    """Limits the rounds of the contenders named, or else of all."""
    return [
        replace(run, rounds=rounds) if not contenders or run.contender in contenders else run
        for run in runs
    ]


GYRE = "gyre"
GYRE_EPOLL = "gyre, epoll"
GYRE_CLOCK = "gyre, reading the clock"
LIBUV, LIBEV, LIBEVENT = "libuv", "libev", "libevent"
LAZY = "libev, lazy"
COMMON = "libevent, common timeouts"
RING = "bare ring"
TIMERFD = "bare timerfd"
NGINX, HAPROXY, REDIS = "nginx", "HAProxy", "Redis"
NGINX_PUSHING = "nginx without tcp_nopush"

# ---- Timers ----

LOOPS = {
    GYRE: "gyre --variant=start_at",
    GYRE_CLOCK: "gyre --variant=start",
    LIBUV: "libuv --variant=heap",
    LIBEV: "libev --variant=heap",
    LAZY: "libev --variant=lazy",
    LIBEVENT: "libevent --variant=heap",
    COMMON: "libevent --variant=common",
}
STRUCTURES = {
    "hierarchical wheel": "wheel --variant=hierarchical",
    "hashed wheel": "wheel --variant=hashed",
    "binary heap": "wheel --variant=binary-heap",
    "4-ary heap": "wheel --variant=4-ary-heap",
}
WORKLOADS = ["keep-alive", "request", "delay"]
POPULATIONS = [1000, 100_000, MILLION]
HISTORIES = {
    "10 million in one tick": ("shuffled", 0),
    "10 million over 10 s": ("shuffled", 10_000),
    "10 million, extended over 10 s": ("extended", 10_000),
}
BURST = "1 million in one tick"
TICKS_US = {"1 ms tick": 1000, "50 µs tick": 50}


def timers_name(count: int, workload: str = "") -> str:
    size = f"{count // MILLION} million" if count >= MILLION else f"{count:,}"
    return f"{workload.capitalize()}, {size}" if workload else size


def timer_runs(job: str, options: str, contenders: Iterable[str]) -> list[Run]:
    programs = LOOPS | STRUCTURES
    return [Run(name, Program(f"timers/{job}-{programs[name]} {options}")) for name in contenders]


def population(count: int, quick: bool) -> str:
    return "--count=1000 --at-least=1" if quick else f"--count={count}"


def life(count: int, contenders: Iterable[str], quick: bool) -> dict[str, list[Run]]:
    return {
        timers_name(count, workload): timer_runs(
            "life", f"--workload={workload} {population(count, quick)}", contenders
        )
        for workload in WORKLOADS
    }


def thousand(quick: bool) -> Section:
    each = {timers_name(1000): timer_runs("operations", population(1000, quick), LOOPS)}
    return Section(life(1000, LOOPS, quick) | each, rounds=5, seconds=20)


def timers(quick: bool) -> Section:
    return Section(life(100_000, LOOPS, quick), rounds=7, seconds=70, screen_by="event_ns")


def million(quick: bool) -> Section:
    """The heaps of libuv and libevent are far from the best, and would take three minutes more."""
    contenders = [name for name in LOOPS if name not in (LIBUV, LIBEVENT)]
    return Section(life(MILLION, contenders, quick), rounds=5, seconds=255, screen_by="event_ns")


def operations(quick: bool) -> Section:
    runs = timer_runs("operations", population(MILLION, quick), LOOPS | STRUCTURES)
    runs = only_first(1, runs, GYRE_CLOCK, LIBUV, LIBEVENT, *STRUCTURES)
    return Section({timers_name(MILLION): runs}, rounds=3, seconds=42)


def stall(quick: bool) -> Section:
    shrink = 1000 if quick else 1
    burst = f"--count={MILLION // shrink} --span-ms=0"
    cases = {BURST: timer_runs("stall", burst, [GYRE, LIBUV, LIBEV, LIBEVENT])}
    for case, (history, span_ms) in HISTORIES.items():
        size = f"--count={10 * MILLION // shrink} --span-ms={span_ms // shrink}"
        cases[case] = only_first(1, timer_runs("stall", f"{size} --history={history}", [GYRE]))
    return Section(cases, rounds=3, seconds=55)


def lateness(quick: bool) -> Section:
    program = f"timers/lateness --count={20 if quick else 500}"
    variants = {GYRE: "io_uring", GYRE_EPOLL: "epoll", TIMERFD: "timerfd"}
    cases = {
        case: [
            Run(name, Program(f"{program} --variant={variant} --tick-us={tick_us}"))
            for name, variant in variants.items()
        ]
        for case, tick_us in TICKS_US.items()
    }
    return Section(cases, rounds=3, seconds=10)


def tasks(quick: bool) -> Section:
    program = Program(f"timers/tasks --count={10_000 if quick else MILLION}")
    return Section({timers_name(MILLION): [Run(GYRE, program)]}, rounds=5, seconds=13)


# ---- Whole servers ----

KEEP_ALIVE = "HTTP, keep-alive"
ONE_REQUEST = "HTTP, one request a connection"
FILE = "HTTP, a 1 MiB file"
PACED = "HTTP at 20,000 a second"
MESSAGES = "Proxy, 64 B messages"
RELAY = "Proxy, a GiB relayed"


def lengths(quick: bool, run_ms: int = 200) -> str:
    return "--warm-up-ms=0 --run-ms=10" if quick else f"--warm-up-ms=50 --run-ms={run_ms}"


def against(servers: dict, load: Program | Wrk | RedisBenchmark, *names: str) -> list[Run]:
    return [Run(name, load, servers[name]) for name in names or servers]


def nginx(configuration: str, is_proxy: bool = False, **settings: str) -> WholeServer:
    command = "nginx -e stderr -c @folder/configuration"
    return WholeServer(command, configuration, is_proxy, settings)


def haproxy(configuration: str, is_proxy: bool = False) -> WholeServer:
    return WholeServer("haproxy -db -f @folder/configuration", configuration, is_proxy)


def stream(quick: bool) -> Program:
    return Program(f"sockets/load-stream --mib={16 if quick else 1024}")


def gyre_proxy() -> WholeServer:
    addresses = "--listen 127.0.0.1:@port --to 127.0.0.1:@upstream"
    return WholeServer(f"@build/examples/proxy/gyre-proxy {addresses}", is_proxy=True)


HTTP_SERVERS = {
    GYRE: WholeServer(
        "@build/examples/http/gyre-http --listen 127.0.0.1:@port --root @folder --defer-accept"
    ),
    NGINX: nginx("nginx-http.conf", nopush="on"),
    HAPROXY: haproxy("haproxy-http.cfg"),
}


def http(quick: bool) -> Section:
    hello = Wrk("/", "hello", connections=100, run_ms=50 if quick else 250)
    paced = Program(f"servers/load-paced --rate=20000 {lengths(quick, 500)}")
    cases = {
        KEEP_ALIVE: against(HTTP_SERVERS, hello),
        ONE_REQUEST: against(HTTP_SERVERS, replace(hello, keep_alive=False)),
        PACED: only_first(9, against(HTTP_SERVERS, paced)),
    }
    return Section(cases, rounds=21, seconds=75)


def bulk(quick: bool) -> Section:
    """Congestion control makes one round differ from the next by a quarter, so there are many.
    The relays are close, and need the most."""
    large = Wrk("/files/large", "large", connections=10, run_ms=50 if quick else 250)
    sending = {**HTTP_SERVERS, NGINX_PUSHING: nginx("nginx-http.conf", nopush="off")}
    splicing = {GYRE: gyre_proxy(), HAPROXY: haproxy("haproxy-splice.cfg", is_proxy=True)}
    cases = {
        FILE: only_first(81, against(sending, large, GYRE, NGINX, NGINX_PUSHING)),
        RELAY: against(splicing, stream(quick)),
    }
    return Section(cases, rounds=401, seconds=760)


def kv(quick: bool) -> Section:
    servers = {
        GYRE: WholeServer("@build/examples/kv/gyre-kv --listen 127.0.0.1:@port"),
        REDIS: WholeServer("redis-server @folder/configuration", "redis.conf"),
    }
    keys = 200 if quick else 5000
    cases = {
        test.upper(): against(servers, RedisBenchmark(test, keys, requests=4 * keys))
        for test in ("set", "get")
    }
    return Section(cases, rounds=21, seconds=33)


def proxy(quick: bool) -> Section:
    servers = {
        GYRE: gyre_proxy(),
        NGINX: nginx("nginx-proxy.conf", is_proxy=True),
        HAPROXY: haproxy("haproxy-proxy.cfg", is_proxy=True),
    }
    cases = {MESSAGES: against(servers, Program(f"sockets/load-echo {lengths(quick)}"))}
    return Section(cases, rounds=31, seconds=30)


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
    "64 B, 1,000 connections": (64, 1000),
    "64 B, 10,000 connections": (64, 10_000),
    "16 KiB, 1,000 connections": (16384, 1000),
}
ONE, HUNDRED, THOUSAND, TEN_THOUSAND, LARGE = ECHOES
PIPELINED = "64 B, 16 pipelined"
CHURN = "Connect, echo, close"
STREAM = "A GiB through one connection"
COUNTED = "Counted"
IDLE = "Idle"


def echo_load(case: str, quick: bool) -> str:
    size, count = ECHOES[case]
    return f"load-echo --size={size} --connections={max(count // 50, 1) if quick else count}"


def echo(quick: bool) -> Section:
    def runs(load: str, *judged: str, serving: str = "") -> list[Run]:
        """Those that no target names take part in fewer rounds."""
        return [
            Run(
                name,
                Program(f"sockets/{load} {lengths(quick)}"),
                replace(server, command=f"{server.command} {serving}"),
                math.inf if name in judged else 3,
            )
            for name, server in ECHO_SERVERS.items()
        ]

    cases = {
        case: runs(echo_load(case, quick), GYRE, LIBEV, *[RING] * (case == HUNDRED))
        for case in ECHOES
    }
    cases[PIPELINED] = runs("load-echo --depth=16", serving="--write-size=64")
    cases[CHURN] = runs("load-churn")
    return Section(cases, rounds=21, seconds=110)


def footprint(quick: bool) -> Section:
    """Apart from the timed runs, since counting slows a server. How many echoes share a turn, and
    with it a system call, differs severalfold between rounds."""
    counting = {name: replace(server, counted=True) for name, server in ECHO_SERVERS.items()}
    counted = Program(f"sockets/load-echo --counter=@folder/counter {lengths(quick)}")
    size = "--connections=200 --run-ms=10" if quick else "--connections=10000 --run-ms=1000"
    idle = Program(f"sockets/load-idle {size}")
    cases = {
        COUNTED: only_first(3, against(counting, counted), *(ECHO_SERVERS.keys() - {GYRE, RING})),
        IDLE: only_first(1, against(ECHO_SERVERS, idle)),
    }
    return Section(cases, rounds=21, seconds=26)


# ---- TLS ----

TLS_COSTS = {
    "Echo, 64 B": "--measure=echo --size=64",
    "Echo, 16 KiB": "--measure=echo --size=16384",
    "Full handshake": "--measure=full",
    "Resumed handshake": "--measure=resumed",
}
STORM = "Storm"


def tls(quick: bool) -> Section:
    def runs(load: str, both: str = "", rounds: float = math.inf) -> list[Run]:
        program = Program(f"sockets/load-tls {load} {both}")
        return [
            Run(name, program, EchoServer(f"@build/bench/sockets/tls-{name} {both}"), rounds)
            for name in (GYRE, LIBEVENT)
        ]

    cases = {case: runs(f"{load} {lengths(quick)}") for case, load in TLS_COSTS.items()}
    cases[IDLE] = runs(f"--measure=idle --connections={64 if quick else 2000}", rounds=1)
    storm = f"--measure=storm --connections={20 if quick else 500}"
    cases[STORM] = runs(storm, both="--turns=@folder/turns", rounds=7)
    return Section(cases, rounds=31, seconds=100)


SECTIONS: dict[str, Callable[[bool], Section]] = {
    section.__name__: section
    for section in (
        *(kv, proxy, bulk, echo, footprint, tls),
        *(thousand, timers, million, operations, stall, lateness, tasks),
        http,  # last, since it leaves many sockets in TIME_WAIT
    )
}
