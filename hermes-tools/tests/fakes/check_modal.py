"""Binds each call that the fake recorded to the signature in Modal's real SDK. Needs no network."""

import functools
import inspect
import json
import sys
from pathlib import Path

import modal
import modal.container_process
import modal.io_streams

names = set()
for line in set(Path(sys.argv[1]).read_text().splitlines()):
    name, positional, keywords = json.loads(line)
    function = functools.reduce(getattr, name.split("."), modal)
    signature = inspect.signature(function)
    # The SDK's wrapper shows this class method's first parameter.
    positional += "cls" in signature.parameters
    signature.bind(*[None] * positional, **dict.fromkeys(keywords))
    names.add(name)
assert issubclass(modal.exception.NotFoundError, Exception)
print(len(names), "calls fit")
