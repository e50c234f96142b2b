"""Drives one Modal sandbox for Hermes, through Modal's own SDK.

Each line of input is a JSON request with an `id`, a `call` and its `arguments`. Each line of output
answers one, with its `id` and a `result` or an `error`. Requests are served side by side. When the
input ends, for whatever reason, the sandbox is saved and stopped.
"""

# Whatever the SDK raises is passed on to Hermes.
# ruff: noqa: BLE001

from __future__ import annotations

import base64
import json
import os
import queue
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

RECORD_VERSION = 1
PIECE = 512 * 1024
LIFETIME = 24 * 3600
IDLE_LIFETIME = 3600


class Process:
    """A bash in the sandbox. Its output is read only a few pieces ahead of Hermes."""

    def __init__(self, sandbox: Any, script: str) -> None:
        self.process = sandbox.exec("bash", "--norc", "-c", script, text=False)
        self.events: queue.Queue[dict[str, Any]] = queue.Queue(4)
        self.input = threading.Lock()
        self.input_open = True
        self.wanted = True
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self) -> None:
        errors = threading.Thread(target=self.relay, args=("stderr",), daemon=True)
        errors.start()
        self.relay("stdout")
        errors.join()
        try:
            self.deliver({"exited": self.process.wait()})
        except Exception as error:
            self.deliver({"lost": describe(error)})

    def relay(self, name: str) -> None:
        try:
            stream: Iterable[bytes] = getattr(self.process, name)
            for data in stream:
                if not self.wanted:
                    return
                for start in range(0, len(data), PIECE):
                    self.deliver(
                        {name: base64.b64encode(data[start : start + PIECE]).decode()}
                    )
        except Exception as error:
            self.deliver({"lost": describe(error)})

    def deliver(self, event: dict[str, Any]) -> None:
        while self.wanted:
            try:
                return self.events.put(event, timeout=1)
            except queue.Full:
                pass

    def read(self) -> dict[str, Any]:
        while self.wanted:
            try:
                return self.events.get(timeout=1)
            except queue.Empty:
                pass
        return {"lost": "the process was released"}

    def write(self, data: bytes) -> None:
        with self.input:
            self.process.stdin.write(data)
            self.process.stdin.drain()

    def close_input(self) -> None:
        with self.input:
            if self.input_open:
                self.input_open = False
                self.process.stdin.write_eof()
                self.process.stdin.drain()


class Bridge:
    """Each public method is a call."""

    def __init__(self) -> None:
        self.sandbox: Any = None
        self.image = ""
        self.record: Path | None = None
        self.lifecycle = threading.Lock()
        self.processes: dict[int, Process] = {}

    def open(self, image: str, record: str | None, **settings: Any) -> None:
        import modal

        with self.lifecycle:
            self.image, self.record = image, Path(record) if record else None
            snapshot = self._saved_snapshot()
            app = modal.App.lookup("hermes-agent", create_if_missing=True)
            settings.update(app=app, timeout=LIFETIME, idle_timeout=IDLE_LIFETIME)
            if snapshot:
                try:
                    saved = modal.Image.from_id(snapshot)
                    self.sandbox = modal.Sandbox.create(
                        "sleep", "infinity", image=saved, **settings
                    )
                    return
                except modal.exception.NotFoundError:
                    print(
                        f"the snapshot {snapshot} is gone; starting afresh",
                        file=sys.stderr,
                    )
            base = modal.Image.from_registry(image)
            self.sandbox = modal.Sandbox.create(
                "sleep", "infinity", image=base, **settings
            )

    def _saved_snapshot(self) -> str | None:
        if not self.record or not self.record.exists():
            return None
        try:
            saved = json.loads(self.record.read_text())
            version, image, snapshot = (
                saved["version"],
                saved["image"],
                str(saved["snapshot"]),
            )
        except (ValueError, KeyError, TypeError):
            version = None
        if version != RECORD_VERSION:
            raise ValueError(
                f"{self.record} is damaged or from a newer version; move it away"
            )
        if image != self.image:
            raise ValueError(
                f"the saved sandbox was made from the image {image}, not {self.image}; "
                f"change the image back, or move {self.record} away to start afresh"
            )
        return snapshot

    def spawn(self, process: int, script: str) -> None:
        self.processes[process] = Process(self.sandbox, script)

    def read(self, process: int) -> dict[str, Any]:
        return self.processes[process].read()

    def write(self, process: int, data: str) -> None:
        self.processes[process].write(base64.b64decode(data))

    def close_input(self, process: int) -> None:
        self.processes[process].close_input()

    def release(self, process: int) -> None:
        released = self.processes.pop(process)
        released.wanted = False
        released.close_input()

    def close(self) -> None:
        with self.lifecycle:
            sandbox, self.sandbox = self.sandbox, None
            if sandbox is None:
                return
            try:
                if self.record:
                    snapshot = sandbox.snapshot_filesystem(
                        timeout=300, ttl=None
                    ).object_id
                    self._save(self.record, snapshot)
            finally:
                sandbox.terminate()

    def _save(self, record: Path, snapshot: str) -> None:
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        aside = record.with_suffix(f".{os.getpid()}.tmp")
        with aside.open("w") as file:
            json.dump(
                {"version": RECORD_VERSION, "image": self.image, "snapshot": snapshot},
                file,
            )
            file.flush()
            os.fsync(file.fileno())
        aside.replace(record)


def describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "modal":
        return f"its SDK is not installed; run `{sys.executable} -m pip install modal`"
    return str(error) or type(error).__name__


def main() -> None:
    bridge, replies, writing = Bridge(), sys.stdout, threading.Lock()
    # Whatever the SDK prints must not be taken for a reply.
    sys.stdout = sys.stderr

    def serve(request: dict[str, Any]) -> None:
        reply = {"id": request["id"]}
        try:
            reply["result"] = getattr(bridge, request["call"])(**request["arguments"])
        except Exception as error:
            reply["error"] = describe(error)
        with writing:
            print(json.dumps(reply), file=replies, flush=True)

    try:
        for line in sys.stdin:
            threading.Thread(
                target=serve, args=(json.loads(line),), daemon=True
            ).start()
    finally:
        bridge.close()


main()
