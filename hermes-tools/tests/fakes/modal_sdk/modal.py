"""Stands in for Modal's SDK, version 1.7.1, with the calls that the bridge makes.

A sandbox is a folder under $FAKE_MODAL, and its commands run on this machine. Each call's name and
the names of its arguments go to the file `calls` there, for `check_modal.py`.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import types
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

ROOT = Path(os.environ["FAKE_MODAL"])


class NotFoundError(Exception):
    pass


exception = types.SimpleNamespace(NotFoundError=NotFoundError)


def record(name: str, positional: int, keywords: dict[str, Any]) -> None:
    with (ROOT / "calls").open("a") as calls:
        calls.write(json.dumps([name, positional, sorted(keywords)]) + "\n")


class App:
    @staticmethod
    def lookup(name: str, **keywords: Any) -> App:
        record("App.lookup", 1, keywords)
        if os.environ.get("MODAL_TOKEN_ID") != "test-token":
            raise RuntimeError("Token missing. Could not authenticate client.")
        return App()


class Image:
    def __init__(self, object_id: str | None) -> None:
        self.object_id = object_id

    @staticmethod
    def from_registry(tag: str) -> Image:
        record("Image.from_registry", 1, {})
        return Image(None)

    @staticmethod
    def from_id(image_id: str) -> Image:
        record("Image.from_id", 1, {})
        return Image(image_id)


class StreamWriter:
    def __init__(self, pipe: IO[bytes]) -> None:
        self.pipe, self.buffer, self.closed = pipe, b"", False

    def write(self, data: bytes) -> None:
        record("io_streams.StreamWriter.write", 2, {})
        if self.closed:
            raise ValueError("Stdin is closed. Cannot write to it.")
        if len(self.buffer) + len(data) > 2 << 20:
            raise BufferError(
                "Buffer size exceed limit. Call drain to flush the buffer."
            )
        self.buffer += data

    def write_eof(self) -> None:
        record("io_streams.StreamWriter.write_eof", 1, {})
        self.closed = True

    def drain(self) -> None:
        record("io_streams.StreamWriter.drain", 1, {})
        data, self.buffer = self.buffer, b""
        while data:
            data = data[self.pipe.write(data) :]
        if self.closed:
            self.pipe.close()


def pieces(pipe: IO[bytes]) -> Iterator[bytes]:
    with pipe:
        yield from iter(lambda: pipe.read(1 << 16), b"")


class ContainerProcess:
    def __init__(self, arguments: tuple[str, ...], home: Path) -> None:
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(
            arguments,
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={"PATH": os.environ["PATH"], "HOME": str(home)},
            start_new_session=True,
        )
        assert self.child.stdin and self.child.stdout and self.child.stderr
        self.stdin = StreamWriter(self.child.stdin)
        self.stdout, self.stderr = pieces(self.child.stdout), pieces(self.child.stderr)

    def wait(self) -> int:
        record("container_process.ContainerProcess.wait", 1, {})
        status = self.child.wait()
        return status if status >= 0 else 128 - status


class Sandbox:
    def __init__(self, home: Path) -> None:
        self.home = home

    @staticmethod
    def create(*command: str, **keywords: Any) -> Sandbox:
        record("Sandbox.create", len(command), keywords)
        assert command == ("sleep", "infinity") and keywords["timeout"] <= 24 * 3600
        home, snapshot = ROOT / f"sb-{uuid.uuid4().hex}", keywords["image"].object_id
        if snapshot is None:
            home.mkdir()
        elif (ROOT / snapshot).exists():
            # Paths are the same again, as they are in a real sandbox.
            home = ROOT / snapshot.split(".", 1)[1]
            shutil.copytree(ROOT / snapshot, home)
        else:
            raise NotFoundError(f"Image {snapshot} not found")
        return Sandbox(home)

    def exec(self, *arguments: str, **keywords: Any) -> ContainerProcess:
        record("Sandbox.exec", 1 + len(arguments), keywords)
        assert keywords["text"] is False and sum(map(len, arguments)) <= 65536
        if not self.home.exists():
            raise NotFoundError("Sandbox has already shut down")
        return ContainerProcess(arguments, self.home)

    def snapshot_filesystem(self, **keywords: Any) -> Image:
        record("Sandbox.snapshot_filesystem", 1, keywords)
        assert keywords["ttl"] is None, "the snapshot would expire"
        name = f"im-{uuid.uuid4().hex}.{self.home.name}"
        shutil.copytree(self.home, ROOT / name)
        return Image(name)

    def terminate(self) -> None:
        record("Sandbox.terminate", 1, {})
        shutil.rmtree(self.home, ignore_errors=True)
