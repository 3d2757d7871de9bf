// A session of node-redis with its default settings. Usage: node with_node_redis.js PORT
const assert = require("node:assert/strict");
const { createClient } = require("redis");

async function main(port) {
  const client = createClient({ url: `redis://127.0.0.1:${port}` });
  client.on("error", assert.ifError);
  await client.connect();
  assert.equal(await client.set("k", "välue"), "OK");
  assert.equal(await client.get("k"), "välue");
  assert.equal(await client.get("missing"), null);
  assert.equal(await client.ttl("k"), -1);
  assert.ok(await client.expire("k", 1000));
  assert.ok((await client.ttl("k")) > 500);
  await assert.rejects(client.sendCommand(["EXPIRE", "k", "soon"]), /not an integer/);
  assert.deepEqual(await Promise.all([client.exists(["k", "missing"]), client.del("k")]), [1, 1]);
  assert.match(await client.info(), /^# Server\r\n/);
  await client.quit();
  console.log("done");
}

main(Number(process.argv[2]));
