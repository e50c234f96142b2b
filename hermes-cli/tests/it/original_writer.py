"""Writes to $HERMES_HOME through the original's own classes, until the file `stop` appears."""

import time
from pathlib import Path

from hermes_state import SessionDB
from tools.memory_tool import MemoryStore


def main() -> None:
    database = SessionDB()
    notes = MemoryStore()
    notes.load_from_disk()
    database.create_session("from_python", "cli")
    written = 0
    while not Path("stop").exists():
        database.append_message("from_python", "user", f"python message {written}")
        assert notes.add("memory", f"passing note {written}")["success"]
        assert notes.remove("memory", f"passing note {written}")["success"]
        written += 1
        Path("started").touch()
        time.sleep(0.01)
    assert notes.add("memory", "Python was here.")["success"]
    database.close()
    print(written)


if __name__ == "__main__":
    main()
