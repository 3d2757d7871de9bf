// Usage: with_ws.js URL CA-FILE SCENE. Prints the code with which the connection closed.
const assert = require("node:assert/strict");
const { randomBytes } = require("node:crypto");
const { on, once } = require("node:events");
const { readFileSync } = require("node:fs");
const { WebSocket } = require("ws");

const MAX_MESSAGE = 1 << 20;
const [url, authority, scene] = process.argv.slice(2);
const socket = new WebSocket(url, { ca: readFileSync(authority) });
const messages = on(socket, "message");

async function expect(message) {
  const [data, isBinary] = (await messages.next()).value;
  assert.deepEqual(isBinary ? data : data.toString(), message);
}

const scenes = {
  async echo() {
    const binary = [0, 126, 65536, MAX_MESSAGE].map((size) => randomBytes(size));
    for (const message of ["", "héllo ✓", ...binary]) {
      socket.send(message);
      await expect(message);
    }
    socket.send("around ", { fin: false });
    socket.ping("marco");
    assert.equal((await once(socket, "pong"))[0].toString(), "marco");
    socket.send("a ping");
    await expect("around a ping");
    for (let number = 0; number < 1000; number++) socket.send(String(number));
    for (let number = 0; number < 1000; number++) await expect(String(number));
    socket.close(4000);
  },
  async too_big() {
    socket.send(Buffer.alloc(MAX_MESSAGE + 1));
  },
  async quiet() {
    for (let pings = 0; pings < 2; pings++) await once(socket, "ping");
    socket.send("still here");
    await expect("still here");
    socket.close(1000);
  },
  async wait() {
    console.log("open");
  },
};

socket.on("open", scenes[scene]);
socket.on("close", (code) => console.log(code));
