"""A chat completions server on loopback, with planted behaviour."""

import json
import math
import threading
import time
import zlib
from contextlib import contextmanager

from support.servers import QuietHandler, serving


def step(token, top):
    listed = [{"token": name, "logprob": value} for name, value in top.items()]
    return {"token": token, "logprob": top.get(token, -9999.0), "top_logprobs": listed}


def completion(text="1", steps=None, finish="stop", cost=None, **extra):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": 100, "completion_tokens": 1} | ({} if cost is None else {"cost": cost})
    return {"choices": [choice | {"logprobs": steps and {"content": steps}}], "usage": usage, **extra}


def odds_of(request):
    """Log-odds that depend on the prompt alone."""
    (user,) = (message["content"] for message in request["messages"] if message["role"] == "user")
    return zlib.crc32(user.encode()) / 2**30 - 2


def scored(request, **extra):
    odds = odds_of(request)
    top = {"0": -math.log1p(math.exp(odds)), "1": -math.log1p(math.exp(-odds))}
    return completion(str(int(odds > 0)), [step(str(int(odds > 0)), top)], **extra)


def error(status, message="no", headers=(), **fields):
    return status, {"error": {"message": message, **fields}}, headers


class Scripted(QuietHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request.get("messages") and request["messages"][-1]["role"] == "assistant":
            request["answer_start"] = request["messages"].pop()["content"]
        with server.lock:
            server.requests.append(request)
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            server.times.append(time.monotonic())
            answer = server.script.pop(0) if server.script else server.answer
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.latency)
        answer = answer(request) if callable(answer) else answer
        with server.lock:
            server.in_flight -= 1
        if answer == "hang up":
            self.close_connection = True
        else:
            self.reply(*answer if isinstance(answer, tuple) else (200, answer, ()))

    def do_GET(self):
        self.reply(*(200, self.server.pages[self.path], ()) if self.path in self.server.pages else error(404))

    def reply(self, status, body, headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send(status, data, {"Content-Type": "application/json", **dict(headers)})


@contextmanager
def scripted_api():
    """Answers come from `script` while it lasts, then from `answer`. Each is a body, an `error`, or a function.

    A request's `messages` end with the user's. Any start of the assistant's answer is moved to its `answer_start`.
    """
    with serving(Scripted) as server:
        vars(server).update(requests=[], headers=[], times=[], script=[], answer=scored, pages={}, latency=0)
        vars(server).update(in_flight=0, most_in_flight=0, lock=threading.Lock())
        server.handle_error = lambda *_: None
        server.spec = lambda options="", service="openai": f"remote={service}:org/m,base_url={server.url}/v1,{options}"
        server.prompts = lambda: [request["messages"][-1]["content"] for request in server.requests]
        yield server
