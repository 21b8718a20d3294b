"""The files and batches of OpenAI's Batch API, added to the scripted chat server."""

import json
import random
from email import message_from_bytes

from support.api import Scripted, error


class Batching(Scripted):
    def do_POST(self):
        if self.path not in ("/v1/files", "/v1/batches"):
            return super().do_POST()
        service = self.server.service
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = service.faults.pop(self.path, None)
        if isinstance(fault, tuple):
            return self.reply(*fault)
        if self.path == "/v1/files":
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
            assert parts["purpose"].get_payload() == "batch"
            made = {"id": service.store(parts["file"].get_payload(decode=True)), "created_at": 1000}
        else:
            made = {"id": f"batch_{len(service.batches)}", "status": "in_progress", "created_at": 1000}
            service.batches.append(made := made | json.loads(body))
        self.close_connection = fault == "hang up"
        return None if fault else self.reply(200, made, ())

    def do_GET(self):
        service = self.server.service
        _, _, kind, *rest = self.path.partition("?")[0].split("/")
        if kind == "batches":
            # One to a page, newest first.
            listed = service.batches[::-1]
            after = [place + 1 for place, batch in enumerate(listed) if f"after={batch['id']}&" in f"{self.path}&"]
            listed = listed[sum(after) :]
            self.reply(200, {"data": listed[:1], "has_more": len(listed) > 1}, ())
        elif rest[0] not in service.files:
            self.reply(*error(404))
        else:
            self.reply(200, service.files[rest[0]] if rest[1:] else {"id": rest[0]}, ())


class BatchService:
    """`faults` holds, by path, an `error` for the next request, or "hang up" to do the work and not answer."""

    def __init__(self, server):
        self.server = server
        self.files, self.batches, self.faults = {}, [], {}
        server.RequestHandlerClass, server.service = Batching, self

    def store(self, content):
        name = f"file-{random.getrandbits(64):x}"
        self.files[name] = content
        return name

    def lines(self, batch):
        return [json.loads(line) for line in self.files[batch["input_file_id"]].splitlines()]

    @property
    def sizes(self):
        return [len(self.lines(batch)) for batch in self.batches]

    def finish(self, first=(), status="completed"):
        """End the open batches. `first` has the outcomes of their first requests: an answer, "expired" or "lost"."""
        first = list(first)
        for batch in self.batches:
            if batch["status"] != "in_progress":
                continue
            files = {"output_file_id": [], "error_file_id": []}
            for line in self.lines(batch):
                assert line["url"] == batch["endpoint"]
                answer = first.pop(0) if first else self.server.answer(line["body"])
                code, body = answer[:2] if isinstance(answer, tuple) else (200, answer)
                entry = {"custom_id": line["custom_id"], "response": {"status_code": code, "body": body}, "error": None}
                if answer == "expired":
                    entry |= {"response": None, "error": {"code": "batch_expired"}}
                if answer != "lost":
                    files["output_file_id" if code == 200 and entry["response"] else "error_file_id"].append(entry)
            for name, entries in files.items():
                random.Random(0).shuffle(entries)
                text = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
                batch[name] = self.store(text.encode()) if entries else None
            batch.update(status=status, request_counts={"total": 0, "completed": 0, "failed": 0})
