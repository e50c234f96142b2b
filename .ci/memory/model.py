"""A stand-in for the chat and embedding models that the memory servers call.

Embeddings are hashed bags of words. The chat side "extracts" by copying: it answers each server's
extraction prompt with the user's own sentences, in the form that the server asks for.
"""

import json
import math
import re
import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

DIMENSIONS = 384


def embed(text: str) -> list[float]:
    vector = [0.0] * DIMENSIONS
    vector[0] = 0.01
    for word in set(re.findall(r"\w{3,}", text.lower())):
        vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1.0
    length = math.hypot(*vector)
    return [value / length for value in vector]


def curate(variable: str) -> dict[str, Any]:
    """ByteRover: a call that files the text, which is in a variable of its sandbox."""
    code = f"""(async () => console.log(await tools.curate([{{
        type: 'UPSERT', path: 'user/facts', title: 'Fact {variable[-8:]}', reason: 'told',
        summary: {variable}, content: {{narrative: {{highlights: {variable}}}}}}}])))()"""
    function = {"name": "code_exec", "arguments": json.dumps({"code": code})}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call]}


def extract(prompt: str) -> dict[str, Any]:
    """OpenViking: a program that saves each of the user's lines, for the peer who said it."""
    calls = []
    for peer, line in re.findall(r"\[\d+\]\[user\](?:\[(.*?)\])?: (.*)", prompt):
        owner = f"peer_id={peer!r}, " if "_guest_" in peer else ""
        calls.append(
            f"sdk.create_preferences({owner}user='user', topic='told', content={line!r})"
        )
    return {"content": "\n".join([*calls, "sdk.commit()"])}


def reply(request: dict[str, Any]) -> dict[str, Any]:
    messages = request["messages"]
    prompt = "\n".join(str(message.get("content")) for message in messages)
    variable = re.search(r"Context variable: (__curate_ctx_\w+)", prompt)
    if variable and not any(message["role"] == "tool" for message in messages):
        return curate(variable[1])
    return (
        extract(prompt) if "sdk.create_preferences" in prompt else {"content": "Done."}
    )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.endswith("/openid-configuration"):
            here = f"http://{self.headers['host']}"
            return self.answer(
                json.dumps({"authorization_endpoint": here, "token_endpoint": here})
            )
        return self.answer(json.dumps({"data": [{"id": "copy", "object": "model"}]}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        common = {"id": "1", "created": 0, "model": request["model"], "usage": usage}
        if self.path.endswith("/embeddings"):
            texts = (
                [request["input"]]
                if isinstance(request["input"], str)
                else request["input"]
            )
            data = [
                {"index": i, "embedding": embed(text)} for i, text in enumerate(texts)
            ]
            return self.answer(json.dumps({**common, "data": data}))
        message = {"role": "assistant", **reply(request)}
        choice = {
            "index": 0,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        if request.get("stream"):
            chunk = json.dumps({**common, "choices": [{**choice, "delta": message}]})
            return self.answer(
                f"data: {chunk}\n\ndata: [DONE]\n\n", "text/event-stream"
            )
        return self.answer(
            json.dumps({**common, "choices": [{**choice, "message": message}]})
        )

    def answer(self, body: str, kind: str = "application/json") -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
