"""holographic.py DB NUMPY_DIR: has the Python Hermes Agent read a file of ours and add to it."""

import sqlite3
import sys


def main(path: str, numpy_dir: str) -> None:
    sys.path.append(numpy_dir)
    import numpy
    from plugins.memory.holographic.retrieval import FactRetriever
    from plugins.memory.holographic.store import MemoryStore

    store = MemoryStore(path)
    [fact] = FactRetriever(store).search("Tanaka")
    MemoryStore(path + ".theirs").add_fact(fact["content"])
    ours, theirs = (
        numpy.frombuffer(
            sqlite3.connect(file).execute("SELECT hrr_vector FROM facts").fetchone()[0]
        )
        for file in (path, path + ".theirs")
    )
    assert numpy.cos(ours - theirs).mean() > 0.9999
    store.add_fact("Jon Berg plays the oboe")


if __name__ == "__main__":
    main(*sys.argv[1:])
