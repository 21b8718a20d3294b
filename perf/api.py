"""Requests a second through the whole API path, call cache included, beside the most that the latency allows.

The server runs in a process of its own on loopback. The peer is the bare `openai` client on a thread pool.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import re
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai
from tabulate import tabulate

from tabgate import Prompt
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.models.backends import Backends

LEAST_SHARE, RUNS = 0.85, 5
LABELS = ("0", "1")


def serve(listener: socket.socket, latency: float) -> None:
    top = [{"token": str(token), "logprob": -1.0 - token, "bytes": list(b"%d" % token)} for token in range(20)]
    choice = {
        "message": {"role": "assistant", "content": "0"},
        "logprobs": {"content": [top[0] | {"top_logprobs": top}]},
    }
    body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 2000, "completion_tokens": 1}}).encode()
    reply = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while length := re.search(rb"content-length: (\d+)", (await reader.readuntil(b"\r\n\r\n")).lower()):
                await reader.readexactly(int(length[1]))
                await asyncio.sleep(latency)
                writer.write(reply)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(run())


def through_tabgate(url: str, concurrency: int, folder: Path, budget: float | None) -> Callable[[list[Prompt]], Any]:
    os.environ["TABGATE_CACHE_DIR"] = str(folder)
    clients = Backends(Settings(root=folder), RunContext(fresh=True, budget=budget)).api_clients
    price = "" if budget is None else ",price_in=1,price_out=1"
    engine = clients[f"openai:model,base_url={url},concurrency={concurrency}{price}"]
    return lambda prompts: engine.score(prompts, LABELS)


def through_bare_client(url: str, concurrency: int) -> Callable[[list[Prompt]], Any]:
    create: Any = openai.OpenAI(base_url=url, api_key="none").chat.completions.create

    def ask(prompt: Prompt) -> Any:
        return create(model="model", messages=prompt.messages, max_tokens=1, logprobs=True, top_logprobs=20)

    return lambda prompts: list(ThreadPoolExecutor(concurrency).map(ask, prompts))


def requests_a_second(ask: Callable[[list[Prompt]], Any], count: int, run: int) -> float:
    """On new prompts, each about as long as one of compas with 16 shots."""
    prompts = [Prompt("Label the row.", f"{'An example row. ' * 400}{run} {row}") for row in range(count)]
    started = time.perf_counter()
    ask(prompts)
    return count / (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1760)
    parser.add_argument("--latency", type=float, default=0.1)
    parser.add_argument("--concurrency", type=int, default=32)
    options = parser.parse_args()
    ideal, rows = options.concurrency / options.latency, []

    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener, tempfile.TemporaryDirectory() as folder:
        multiprocessing.Process(target=serve, args=(listener, options.latency), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        for name, ask in {
            "tabgate, on a free server": through_tabgate(url, options.concurrency, Path(folder), None),
            "tabgate, with a price and a budget": through_tabgate(url, options.concurrency, Path(folder), 1000),
            "bare openai client": through_bare_client(url, options.concurrency),
        }.items():
            ask([Prompt("", "Warm up.")])
            rate = statistics.median(requests_a_second(ask, options.requests, run) for run in range(RUNS))
            rows.append((name, rate, rate / ideal))

    print(f"{options.requests} requests, {options.concurrency} at once, {options.latency} s each; median of {RUNS}")
    print(tabulate(rows, ["client", "requests a second", "of the ideal"], floatfmt=("", ".0f", ".0%")))
    print(f"ideal: {ideal:.0f} a second (target: {LEAST_SHARE:.0%})")
    return 0 if rows[0][2] >= LEAST_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
