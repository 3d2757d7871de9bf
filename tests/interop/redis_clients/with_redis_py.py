"""A session of redis-py with its default settings. Usage: python3 with_redis_py.py PORT"""

import sys
import unittest

import redis

check = unittest.TestCase()
with redis.Redis("127.0.0.1", int(sys.argv[1])) as client:
    check.assertTrue(client.set("k", b"\0\xff"))
    check.assertEqual(client.get("k"), b"\0\xff")
    check.assertIsNone(client.get("missing"))
    check.assertEqual(client.ttl("k"), -1)
    check.assertTrue(client.expire("k", 1000))
    check.assertGreater(client.ttl("k"), 500)
    check.assertRaisesRegex(redis.ResponseError, "not an integer", client.expire, "k", "soon")
    check.assertEqual(client.info()["db0"]["keys"], 1)
    pipeline = client.pipeline(transaction=False)
    check.assertEqual(pipeline.exists("k", "missing").delete("k").execute(), [1, 1])
    check.assertTrue(client.quit())
print("done")
