"""Checks request bodies against the types of the vendors' own SDKs.

Reads a JSON list of {format, name, body} from stdin. Unknown fields are faults at every depth.
Each valid body is then damaged, to show that the check can fail.
"""

import copy
import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import anthropic.types.message_create_params as anthropic_params
import ollama._types as ollama_types
import openai.types.chat.completion_create_params as chat_params
import openai.types.responses.response_create_params as responses_params
from google.genai import types as gemini_types
from pydantic import ConfigDict, TypeAdapter

Json = dict[str, Any]


def drain(value: Any) -> None:
    """Pydantic checks the items of an Iterable field only as they are read."""
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, (list, Iterator)):
        return
    for item in value:
        drain(item)


def typed(params: Any) -> Callable[[Json], None]:
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    adapter: TypeAdapter[Any] = TypeAdapter(list[params], config=config)
    return lambda body: drain(adapter.validate_python([body]))


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise ValueError(rule)


def check_pairs(calls: list[str], results: list[str], pattern: str) -> None:
    require(calls == results, "each call needs one result, in order")
    require(len(set(calls)) == len(calls), "call ids must be unique")
    require(all(re.fullmatch(pattern, id_) for id_ in calls), "a call id is not valid")


def check_alternation(turns: list[Json]) -> None:
    is_user = [turn["role"] == "user" for turn in turns]
    require(
        is_user == [at % 2 == 0 for at in range(len(turns))], "roles must alternate"
    )
    require(is_user[-1], "the user must speak last")


CHAT = typed(chat_params.CompletionCreateParamsStreaming)
RESPONSES = typed(responses_params.ResponseCreateParamsStreaming)
MESSAGES = typed(anthropic_params.MessageCreateParamsStreaming)


def check_chat(body: Json) -> None:
    messages = body["messages"]
    for message in messages:
        # Not OpenAI's field. It goes back only to a server that sent it.
        message.pop("reasoning_content", None)
    CHAT(body)
    calls = [call["id"] for m in messages for call in m.get("tool_calls", [])]
    results = [m["tool_call_id"] for m in messages if m["role"] == "tool"]
    check_pairs(calls, results, ".{1,40}")


def check_responses(body: Json) -> None:
    RESPONSES(body)
    items = body["input"]
    calls = [i["call_id"] for i in items if i["type"] == "function_call"]
    results = [i["call_id"] for i in items if i["type"] == "function_call_output"]
    check_pairs(calls, results, ".{1,64}")


def check_anthropic(body: Json) -> None:
    MESSAGES(body)
    check_alternation(body["messages"])
    blocks = [block for message in body["messages"] for block in message["content"]]
    calls = [b["id"] for b in blocks if b["type"] == "tool_use"]
    results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
    check_pairs(calls, results, "[a-zA-Z0-9_-]+")
    require(json.dumps(body).count("cache_control") <= 4, "too many cache marks")


def check_gemini(body: Json) -> None:
    for content in body["contents"]:
        gemini_types.Content.model_validate_json(json.dumps(content))
        calls = [part for part in content["parts"] if "functionCall" in part]
        require(
            not calls or "thoughtSignature" in calls[0], "a first call must be signed"
        )
    check_alternation(body.pop("contents"))
    config = body.pop("generationConfig")
    gemini_types.GenerationConfig.model_validate(config)
    gemini_types.GenerateContentConfig.model_validate(body)


def check_ollama(body: Json) -> None:
    # The server takes these and call ids, which its SDK lacks. Tests on it cover them.
    del body["truncate"], body["shift"]
    for message in body["messages"]:
        message.pop("tool_call_id", None)
        for call in message.get("tool_calls", []):
            del call["id"]
        if "images" in message:
            message["images"] = [ollama_types.Image(value=i) for i in message["images"]]
    # A plain mapping would pass for the options and for a message, so each is checked by itself.
    ollama_types.Options.model_validate(body["options"], extra="forbid")
    for message in body["messages"]:
        ollama_types.Message.model_validate(message, extra="forbid")
    ollama_types.ChatRequest.model_validate(body, extra="forbid")


CHECKS = {
    "chat_completions": (check_chat, "messages"),
    "codex_responses": (check_responses, "input"),
    "anthropic_messages": (check_anthropic, "messages"),
    "gemini": (check_gemini, "contents"),
    "ollama": (check_ollama, "messages"),
}


def fault(check: Callable[[Json], None], body: Json) -> str | None:
    try:
        check(copy.deepcopy(body))
    except ValueError as error:
        return str(error)[:1500]
    return None


def main() -> int:
    cases = json.load(sys.stdin)
    faults = []
    for case in cases:
        check, turns = CHECKS[case["format"]]
        found = fault(check, case["body"])
        case["body"][turns][-1]["made_up"] = 1
        if found is None and fault(check, case["body"]) is None:
            found = "an unknown field went unnoticed"
        if found is not None:
            faults.append(f"{case['format']}, {case['name']}: {found}")
    print("\n".join(faults) or f"{len(cases)} bodies are valid")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
