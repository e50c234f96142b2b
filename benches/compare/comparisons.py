"""Each comparison. Where there is a peer, its runs alternate with ours."""

import statistics
import time
from collections.abc import Callable, Iterator

from measure import Program
from setting import STEPS, Setting
from table import Row

ORIGINAL = "the original"
ROUNDS = 7
Pair = tuple[Program, Program]
Samples = tuple[list[float], list[float]]


def alternate(
    pair: Pair, measure: Callable[[Program], float], rounds: int = ROUNDS
) -> Samples:
    """The first run of each is not counted: it writes caches and byte code."""
    for program in pair:
        program.run()
    runs = [(measure(pair[0]), measure(pair[1])) for _ in range(rounds)]
    return [ours for ours, _ in runs], [peer for _, peer in runs]


def per_step(long: Samples, short: Samples) -> Samples:
    ours, peer = (
        [(total - statistics.median(base)) / STEPS for total in totals]
        for totals, base in zip(long, short, strict=True)
    )
    return ours, peer


def versus(
    work: str, unit: str, peer: str, samples: Samples, times_less: float | None
) -> Row:
    return Row(work, unit, samples[0], peer, samples[1], times_less)


def turns(setting: Setting) -> Iterator[Row]:
    homes = setting.homes("empty")
    hello, steps = (
        setting.oneshots(homes, text) for text in ("Hello", f"Read {STEPS} files")
    )
    cpu = alternate(hello, Program.cpu_ms)
    yield versus("`hermes -z`, one turn: CPU", "ms", ORIGINAL, cpu, 100)
    memory = alternate(hello, Program.peak_mib, 3)
    yield versus("`hermes -z`, one turn: peak memory", "MiB", ORIGINAL, memory, 5)
    step = per_step(alternate(steps, Program.cpu_ms, 5), cpu)
    yield versus("One tool step, stored durably: CPU", "ms", ORIGINAL, step, 75)
    ours, peer = ([len(setting.first_request(program)) / 1000] for program in hello)
    yield Row("First request", "KB", ours, ORIGINAL, peer, at_most=12)


def large_home(setting: Setting) -> Iterator[Row]:
    homes = setting.homes("large", skills=700, messages=100_000)
    # Each side then has what it caches of files that have stopped changing.
    time.sleep(3)
    pair = setting.oneshots(homes, "Where is the spare key of the boathouse?")
    cpu = alternate(pair, Program.cpu_ms)
    yield versus(
        "One turn, 700 skills and 100,000 messages: CPU", "ms", ORIGINAL, cpu, 75
    )
    ours, peer = (setting.first_request(program) for program in pair)
    if b"heron statue" not in ours:
        raise RuntimeError("the planted fact was not recalled")
    sizes = [len(ours) / 1000], [len(peer) / 1000]
    yield Row(
        "First request, 700 skills", "KB", sizes[0], ORIGINAL, sizes[1], at_most=25
    )


def library(setting: Setting) -> Iterator[Row]:
    hello, steps = (
        setting.libraries(text) for text in ("Hello", f"Read {STEPS} files")
    )
    for name, unit, measure, target in (
        ("instructions", "M", Program.million_instructions, 2),
        ("CPU", "ms", Program.cpu_ms, 1),
    ):
        turn = alternate(hello, measure)
        yield versus(f"The library, one turn: {name}", unit, "rig", turn, target)
        step = per_step(alternate(steps, measure), turn)
        yield versus(f"The library, one tool step: {name}", unit, "rig", step, target)
    memory = alternate(steps, Program.peak_mib)
    yield versus(f"The library, {STEPS} steps: peak memory", "MiB", "rig", memory, None)


def store(setting: Setting) -> Iterator[Row]:
    home, copy = setting.homes("million", messages=1_000_000)
    ours = setting.suite("search", home).samples()
    peer = setting.original_store("search", copy).samples()
    for kind in (name for name in peer if not name.endswith(": hits")):
        if not ours[f"{kind}: hits"] == peer[f"{kind}: hits"] == [20]:
            raise RuntimeError(f"a search for {kind} did not give both sides 20 hits")
        target = 20 if kind in ("a common word", "two words") else 1
        samples = ours[kind], peer[kind]
        yield versus(
            f"Search in 1 M messages, {kind}: CPU", "ms", ORIGINAL, samples, target
        )
    ours = setting.suite("append", home, 5000).samples()
    peer = setting.original_store("append", copy, 5000).samples()
    for work, pick, clock, times_less in (
        ("Slowest of 5,000 appends at 1 M: CPU", max, "cpu", 200),
        ("Slowest of those appends: elapsed", max, "wall", 200),
        ("Mean of those appends: CPU", statistics.mean, "cpu", None),
    ):
        samples = [pick(ours[clock])], [pick(peer[clock])]
        yield versus(work, "ms", ORIGINAL, samples, times_less)


def streams(setting: Setting) -> Iterator[Row]:
    peak = setting.suite("streams", 10_000).samples()["peak_mib"]
    megabytes = [mib * 1.048576 for mib in peak]
    yield Row(
        "10,000 sessions streaming at once, none failed", "MB", megabytes, at_most=1000
    )
    added = []
    for _ in range(3):
        delays = setting.suite("delay", 2000).samples()
        ours, bare = (
            statistics.quantiles(delays[side], n=100)[98] for side in ("agent", "bare")
        )
        added.append(ours - bare)
    yield Row("Delay added to a token, 99th percentile", "ms", added, at_most=1)


def growth(setting: Setting) -> Iterator[Row]:
    for kind, usual, work in (
        ("session", 200, "One turn in a session of {} messages"),
        ("history", 10_000, "A question to {} stored messages"),
        ("embeddings", 10_000, "A question to {} embedded messages"),
        ("skills", 700, "A session's first turn with {} skills"),
        ("jobs", 50, "A tick that runs one of {} jobs"),
        ("output", 20, "A command that prints {} MiB"),
    ):
        small, large = (
            setting.suite("growth", kind, size).samples()
            for size in (usual, usual * 10)
        )
        for figure, name, unit in (
            ("cpu", "CPU", "ms"),
            ("peak_mib", "peak memory", "MiB"),
        ):
            yield Row(f"{work.format(f'{usual:,}')}: {name}", unit, small[figure])
            limit = round(statistics.median(small[figure]) * 10)
            yield Row(
                f"{work.format(f'{usual * 10:,}')}: {name}",
                unit,
                large[figure],
                at_most=limit,
            )


def gateway(setting: Setting) -> Iterator[Row]:
    program = setting.suite("gateway", 100_000, 60)
    # As the `hermes` command sets it for itself.
    program.variables["MALLOC_MMAP_THRESHOLD_"] = str(1 << 20)
    program.variables["MALLOC_ARENA_MAX"] = "2"
    figures = program.samples()
    yield Row("A gateway after 10,000 turns", "MiB", figures["own_mib"][:1])
    limit = round(figures["own_mib"][0], 1)
    yield Row("The same after 100,000", "MiB", figures["own_mib"][-1:], at_most=limit)
    idle = "The same when idle, with its scheduler: CPU a minute"
    yield Row(idle, "ms", figures["idle_cpu"], at_most=60)


ALL = (turns, large_home, library, store, streams, growth, gateway)
