"""The original's half of `suite search` and `suite append`. It runs in the original's Python."""

import json
import random
import sys
import time
from collections import defaultdict
from pathlib import Path

from hermes_state import SessionDB

QUERIES = Path(__file__).parent.parent / "suite" / "queries.json"
ROUNDS = 21


def search(database: SessionDB) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = defaultdict(list)
    for kind, query in json.loads(QUERIES.read_text()):
        figures[f"{kind}: hits"].append(len(database.search_messages(query, limit=20)))
        for _ in range(ROUNDS):
            start = time.process_time()
            database.search_messages(query, limit=20)
            figures[kind].append((time.process_time() - start) * 1e3)
    return figures


def append(database: SessionDB, count: int) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = defaultdict(list)
    rows = database._conn.execute("SELECT content FROM messages LIMIT 5000").fetchall()
    texts = random.Random(3).choices([row[0] for row in rows], k=count)
    session = f"append-{time.time()}"
    database.create_session(session, "cli")
    for text in texts:
        cpu, wall = time.process_time(), time.perf_counter()
        database.append_message(session, "user", text)
        figures["cpu"].append((time.process_time() - cpu) * 1e3)
        figures["wall"].append((time.perf_counter() - wall) * 1e3)
    return figures


if __name__ == "__main__":
    store = SessionDB(Path(sys.argv[2]) / "state.db")
    print(
        json.dumps(
            search(store)
            if sys.argv[1] == "search"
            else append(store, int(sys.argv[3]))
        )
    )
    store.close()
