"""Simulated tasks and models for two optimisers: PyPI's gepa here, and ours over a pipe.

Each line of input is a JSON request, and gets one line of JSON. Both optimisers send their own
reflection prompts to the same simulated model, and their metric calls are counted here.
"""

import json
import random
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import gepa

TRAIN, VALIDATION = 30, 20
Texts = dict[str, str]


class Rules:
    """Each example needs some hidden rules, and feedback names those that are lacking.

    The model takes up most rules that it is told of, and now and then forgets one or adds a quirk
    that spoils other examples. Past `room` lines, it must drop one to add one.
    """

    def __init__(self, seed: int, stages: int, rules: int, needs: int, room: int):
        rng = random.Random(f"examples {seed}")
        self.room = room
        self.seed = {f"stage{n}": f"stage {n}" for n in range(stages)}
        self.names = [f"rule-{s}-{n}" for s in range(stages) for n in range(rules)]
        weights = [1 / (1 + n % rules / 4) for n in range(len(self.names))]
        self.examples = [
            set(rng.choices(self.names, weights, k=needs))
            for _ in range(TRAIN + VALIDATION)
        ]

    def evaluate(self, texts: Texts, example: int) -> tuple[float, str]:
        lines, needed = set("\n".join(texts.values()).split()), self.examples[example]
        lacking = sorted(needed - lines)
        quirk = f"quirk-{example % 7}"
        score = (1 - len(lacking) / len(needed)) * (0.5 if quirk in lines else 1)
        faults = [f"lacks:{rule}" for rule in lacking]
        return score, " ".join(faults + [f"harm:{quirk}"] * (quirk in lines))

    def rewrite(self, text: str, feedback: str, rng: random.Random) -> str:
        title, *lines = text.splitlines()
        if lines and rng.random() < 0.15:
            lines.remove(rng.choice(lines))
        for quirk in sorted(set(re.findall(r"harm:(\S+)", feedback))):
            if quirk in lines and rng.random() < 0.7:
                lines.remove(quirk)
        own = rf"lacks:(rule-{title.split()[1]}-\d+)"
        for rule in sorted(set(re.findall(own, feedback))):
            if rng.random() < 0.7:
                if len(lines) >= self.room:
                    lines.remove(rng.choice(lines))
                lines.append(rule)
        if rng.random() < 0.15:
            lines.append(f"quirk-{rng.randrange(7)}")
        return "\n".join([title, *sorted(set(lines))])


class Dials:
    """Each example wants one of six numbers near a hidden value, and says only higher or lower."""

    def __init__(self, seed: int):
        rng = random.Random(f"examples {seed}")
        self.seed = {"settings": "\n".join(f"dial{n}=50" for n in range(6))}
        centres = [rng.randrange(100) for _ in range(6)]
        self.examples = [
            (n % 6, centres[n % 6] + rng.randint(-5, 5))
            for n in range(TRAIN + VALIDATION)
        ]

    def evaluate(self, texts: Texts, example: int) -> tuple[float, str]:
        dial, wanted = self.examples[example]
        off = wanted - int(texts["settings"].splitlines()[dial].split("=")[1])
        if abs(off) <= 3:
            return 1.0, ""
        return max(0, 1 - abs(off) / 64), f"{'raise' if off > 0 else 'lower'}:{dial}"

    def rewrite(self, text: str, feedback: str, rng: random.Random) -> str:
        values = [int(line.split("=")[1]) for line in text.splitlines()]
        for way, dial in sorted(set(re.findall(r"(raise|lower):(\d)", feedback))):
            values[int(dial)] += rng.randint(1, 20) * (1 if way == "raise" else -1)
        if rng.random() < 0.2:
            values[rng.randrange(6)] += rng.randint(-10, 10)
        return "\n".join(f"dial{n}={value}" for n, value in enumerate(values))


def make_task(name: str, seed: int) -> Rules | Dials:
    if name == "dials":
        return Dials(seed)
    shapes = {
        "rules": (1, 12, 2, 99),
        "pipeline": (3, 5, 3, 99),
        "crowded": (1, 14, 2, 6),
    }
    return Rules(seed, *shapes[name])


class Run:
    """One optimiser's run. It is also gepa's adapter."""

    propose_new_texts = None

    def __init__(self, task: str, seed: int):
        self.task = make_task(task, seed)
        self.rng = random.Random(f"model {seed}")
        self.calls = 0
        self.scores: dict[str, dict[int, float]] = {}
        # For each candidate that has all its validation scores: the calls so far, and its mean.
        self.curve: list[tuple[int, float]] = []

    def score(self, texts: Texts, example: int) -> tuple[float, str]:
        self.calls += 1
        score, feedback = self.task.evaluate(texts, example)
        seen = self.scores.setdefault(json.dumps(texts, sort_keys=True), {})
        if example >= TRAIN and example not in seen:
            seen[example] = score
            if len(seen) == VALIDATION:
                self.curve.append((self.calls, sum(seen.values()) / VALIDATION))
        return score, feedback

    def reflect(self, prompt: str) -> str:
        _, text, feedback = prompt.split("```", 2)
        return f"```\n{self.task.rewrite(text.strip(), feedback, self.rng)}\n```"

    def evaluate(
        self, batch: list[int], candidate: Texts, capture_traces: bool = False
    ) -> Any:
        results = [self.score(candidate, example) for example in batch]
        feedback = [feedback for _, feedback in results]
        return gepa.EvaluationBatch(
            outputs=feedback,
            scores=[score for score, _ in results],
            trajectories=feedback if capture_traces else None,
        )

    def make_reflective_dataset(
        self, candidate: Texts, eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        records = [{"Feedback": feedback} for feedback in eval_batch.trajectories]
        return dict.fromkeys(components_to_update, records)


class Examples:
    """A data loader whose ids are the examples' numbers.

    With plain lists, gepa's cache would take training example 0 for validation example 0.
    """

    def __init__(self, numbers: range):
        self.numbers = numbers

    def all_ids(self) -> list[int]:
        return list(self.numbers)

    def fetch(self, ids: Sequence[int]) -> list[int]:
        return list(ids)

    def __len__(self) -> int:
        return len(self.numbers)


class Silence:
    def log(self, message: str) -> None:
        pass


def run_gepa(run: Run, request: dict[str, Any]) -> None:
    rounds = iter(range(request["budget"]))
    result = gepa.optimize(
        seed_candidate=run.task.seed,
        trainset=Examples(range(TRAIN)),
        valset=Examples(range(TRAIN, TRAIN + VALIDATION)),
        adapter=run,
        reflection_lm=run.reflect,
        max_metric_calls=request["budget"],
        # With its cache, a round may cost nothing.
        stop_callbacks=lambda _: next(rounds, None) is None,
        use_merge=request["tuned"] and len(run.task.seed) > 1,
        cache_evaluation=request["tuned"],
        seed=request["seed"],
        logger=Silence(),
    )
    counted = max(score for _, score in run.curve)
    assert abs(max(result.val_aggregate_scores) - counted) < 1e-9


def main() -> None:
    run = Run("rules", 0)
    for line in sys.stdin:
        request = json.loads(line)
        reply: Any
        match request["do"]:
            case "start":
                run = Run(request["task"], request["seed"])
                reply = [run.task.seed, TRAIN, VALIDATION]
            case "evaluate":
                reply = run.score(request["texts"], request["example"])
            case "reflect":
                reply = run.reflect(request["prompt"])
            case "gepa":
                run_gepa(run, request)
                reply = None
            case _:
                reply = [run.calls, run.curve]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
