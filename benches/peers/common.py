"""Step bodies and the job loop of the Python peers. See benches/workloads for the protocol."""

import asyncio
import base64
import functools
import json
import random
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

ChainRunner = Callable[[str, int], Awaitable[str]]
unstarted_count = 0


@functools.cache
def get_openai_client() -> Any:
    # Imported lazily, so that the import is not part of the cold start time.
    from openai import AsyncOpenAI, DefaultAioHttpClient

    return AsyncOpenAI(http_client=DefaultAioHttpClient(), max_retries=0)


async def run_step(kind: str, text: str) -> str:
    global unstarted_count
    if kind == "llm":
        messages = [{"role": "user", "content": text}]
        stream = await get_openai_client().chat.completions.create(model="mock", messages=messages, stream=True)
        return "".join([chunk.choices[0].delta.content async for chunk in stream])
    if kind == "sleep":
        unstarted_count -= 1
        if unstarted_count == 0:
            print("sleeping", flush=True)
        await asyncio.sleep(600)
    return base64.b64encode(random.randbytes(768)).decode()


async def run_job(
    run_chain: ChainRunner, kind: str, step_count: int, max_chains: int, concurrency: int, max_seconds: float
) -> int:
    global unstarted_count
    unstarted_count = max_chains
    started_count = 0
    deadline = time.monotonic() + max_seconds

    async def run_worker() -> None:
        nonlocal started_count
        while started_count < max_chains and time.monotonic() < deadline:
            started_count += 1
            output = await run_chain(kind, step_count)
            assert len(output) == (1000 if kind == "llm" else 1024), output

    await asyncio.gather(*(run_worker() for _ in range(concurrency)))
    return started_count


async def serve_jobs(run_chain: ChainRunner) -> None:
    """`run_chain(kind, step_count)` runs one workflow and returns its last step's output."""
    print("ready", flush=True)
    try:
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(await run_job(run_chain, **json.loads(line)), flush=True)
    finally:
        print(flush=True)
