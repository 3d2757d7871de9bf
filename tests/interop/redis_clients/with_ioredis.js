// A session of ioredis with its default settings. Usage: node with_ioredis.js PORT
const assert = require("node:assert/strict");
const Redis = require("ioredis");

async function main(port) {
  const client = new Redis(port, "127.0.0.1");
  client.on("error", assert.ifError);
  client.on("reconnecting", () => assert.fail("the connection was lost"));
  assert.equal(await client.set("k", "välue"), "OK");
  assert.equal(await client.get("k"), "välue");
  assert.equal(await client.get("missing"), null);
  assert.equal(await client.ttl("k"), -1);
  assert.equal(await client.expire("k", 1000), 1);
  assert.ok((await client.ttl("k")) > 500);
  await assert.rejects(client.expire("k", "soon"), /not an integer/);
  assert.deepEqual(await client.pipeline().exists("k", "missing").del("k").exec(), [
    [null, 1],
    [null, 1],
  ]);
  assert.match(await client.info(), /^# Server\r\n/);
  assert.equal(await client.quit(), "OK");
  console.log("done");
}

main(Number(process.argv[2]));
