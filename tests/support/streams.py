"""Runs inside lab guests, as a TCP pool's member or its clients. Each byte that is sent must come back."""

import asyncio
import json
import os
import signal
import sys
import time
from collections import Counter

_MOST_SECONDS = 300
_PATIENCE_SECONDS = 10


async def echo():
    """`streams.py echo PORT`"""

    async def answer(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
        writer.close()

    async with await asyncio.start_server(answer, None, int(sys.argv[2]), backlog=1024):
        await asyncio.sleep(_MOST_SECONDS)


async def call():
    """`streams.py call ADDRESS PORT COUNT` keeps that many connections busy and as many idle, and opens short ones.

    At SIGINT it tries each once more, and prints how many had each outcome and the longest wait.
    """
    address, port, count = sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    outcomes, waits, stop = Counter(), Counter(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stop.set)
    asyncio.get_running_loop().call_later(_MOST_SECONDS, stop.set)

    async def exchange(kind, ends, size=100):
        started, sent = time.monotonic(), os.urandom(size)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            reader, writer = ends = ends or await asyncio.open_connection(address, port)
            writer.write(sent)
            assert await reader.readexactly(size) == sent
        waits[kind] = max(waits[kind], round(time.monotonic() - started, 3))
        return ends

    async def busy(ends):
        while not stop.is_set():
            await exchange("busy", ends, 20000)
            await asyncio.sleep(0.05)
        await exchange("busy", ends)

    async def idle(ends):
        await stop.wait()
        await exchange("idle", ends)

    async def short():
        (await exchange("short", None))[1].close()

    async def counted(kind, talk):
        try:
            await talk
            outcomes[kind] += 1
        except (OSError, EOFError) as error:
            outcomes[f"{kind}: {type(error).__name__}"] += 1

    held = [(talk, await exchange("short", None)) for talk in (busy, idle) for _ in range(count)]
    print("ready", flush=True)
    async with asyncio.TaskGroup() as talks:
        for talk, ends in held:
            talks.create_task(counted(talk.__name__, talk(ends)))
        while not stop.is_set():
            talks.create_task(counted("short", short()))
            await asyncio.sleep(0.02)
    print(json.dumps({"outcomes": outcomes, "waits": waits}), flush=True)


asyncio.run({"echo": echo, "call": call}[sys.argv[1]]())
