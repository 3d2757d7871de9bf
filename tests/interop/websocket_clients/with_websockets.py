"""Usage: with_websockets.py URL CA-FILE SCENE. Prints the code with which the connection closed."""

import asyncio
import os
import ssl
import sys

import websockets

MAX_MESSAGE = 1 << 20


async def echo(socket):
    for message in "", "héllo ✓", *map(os.urandom, (0, 126, 65536, MAX_MESSAGE)):
        await socket.send(message)
        assert await socket.recv() == message
    await socket.send(["in ", "three ", "fragments"])
    assert await socket.recv() == "in three fragments"
    await (await socket.ping(b"marco"))
    for number in range(1000):
        await socket.send(str(number))
    assert [await socket.recv() for _ in range(1000)] == [str(number) for number in range(1000)]
    await socket.close(4000)


async def too_big(socket):
    await socket.send(bytes(MAX_MESSAGE + 1))


async def quiet(socket):
    await asyncio.sleep(1.2)
    await socket.send("still here")
    assert await socket.recv() == "still here"
    await socket.close()


async def wait(socket):
    print("open", flush=True)


async def main(url, authority, scene):
    context = ssl.create_default_context(cafile=authority) if url.startswith("wss") else None
    options = {"ping_interval": None, "max_size": None, "max_queue": None, "open_timeout": None}
    async with websockets.connect(url, ssl=context, **options) as socket:
        try:
            await globals()[scene](socket)
        except websockets.ConnectionClosed:
            pass
        await socket.wait_closed()
        print(socket.close_code)


asyncio.run(main(*sys.argv[1:]))
