"""gyre-kv with the client libraries that people use, which scripts/check/interop installs."""

import os
import pathlib

from harness import ExampleTest, main, run

SESSIONS = pathlib.Path(__file__).resolve().parent / "redis_clients"
NPM_MODULES = SESSIONS.parents[2] / "build-clients/node_modules"
DEBIAN_NODE_MODULES = pathlib.Path("/usr/share/nodejs")
DEBIAN_PYTHON_MODULES = pathlib.Path("/usr/lib/python3/dist-packages")


class KvClients(ExampleTest):
    def assert_session_works(self, interpreter, session, library):
        if not library.exists():
            self.skipTest(f"{library} is not installed")
        port = str(self.start("kv").port)
        environment = {**os.environ, "NODE_PATH": str(library.parent)}
        result = run(interpreter, SESSIONS / session, port, env=environment)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "done\n", ""))

    def test_ioredis(self):
        self.assert_session_works("node", "with_ioredis.js", NPM_MODULES / "ioredis")

    def test_node_redis_6_which_speaks_resp3(self):
        self.assert_session_works("node", "with_node_redis.js", NPM_MODULES / "redis")

    def test_debians_node_redis(self):
        self.assert_session_works("node", "with_node_redis.js", DEBIAN_NODE_MODULES / "redis")

    def test_debians_redis_py(self):
        library = DEBIAN_PYTHON_MODULES / "redis"
        self.assert_session_works("/usr/bin/python3", "with_redis_py.py", library)


main("kv")
