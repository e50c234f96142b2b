"""The official OpenAI SDK's main flows, with every answer checked against its types.

Reads OPENAI_BASE_URL and OPENAI_API_KEY. The model behind the agent is scripted in ../it/api.rs.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import openai
import pydantic

client = openai.OpenAI(_strict_response_validation=True, max_retries=0)
MODEL = "hermes-agent"


def user(text: str) -> list[Any]:
    return [{"role": "user", "content": text}]


@contextmanager
def raises(kind: type[Exception], words: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


Pet = pydantic.create_model("Pet", animal=str)


def chat() -> None:
    create = client.chat.completions.create
    whole = create(model=MODEL, messages=user("run it"))
    assert whole.choices[0].message.content == "It printed 42."
    assert whole.choices[0].finish_reason == "stop"
    assert whole.usage and whole.usage.total_tokens == 24

    chunks = list(create(model=MODEL, messages=user("run it"), stream=True))
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == "It printed 42."
    with client.chat.completions.stream(model=MODEL, messages=user("run it")) as stream:
        final = stream.get_final_completion()
    assert final.choices[0].message.content == "It printed 42."

    history = [*user("hi"), whole.choices[0].message, *user("again")]
    later = create(model=MODEL, messages=history)
    assert later.choices[0].message.content == "Message 2 of yours."

    typed = client.chat.completions.parse(
        model=MODEL, messages=user("json"), response_format=Pet
    )
    assert typed.choices[0].message.parsed == Pet(animal="cat")


def responses() -> None:
    first = client.responses.create(
        model=MODEL, input="run it", instructions="Be brief."
    )
    assert first.output_text == "It printed 42."
    call = first.output[0]
    assert call.type == "function_call" and "command" in json.loads(call.arguments)

    with client.responses.stream(
        model=MODEL, input="again", previous_response_id=first.id
    ) as stream:
        text = "".join(
            e.delta for e in stream if e.type == "response.output_text.delta"
        )
        second = stream.get_final_response()
    assert text == second.output_text == "Message 2 of yours."
    with client.responses.stream(model=MODEL, input="run it") as stream:
        assert stream.get_final_response().output_text == "It printed 42."

    assert client.responses.retrieve(second.id).output_text == text
    client.responses.delete(second.id)
    with raises(openai.NotFoundError, "no such response"):
        client.responses.retrieve(second.id)


def failures() -> None:
    create = client.chat.completions.create
    with raises(openai.AuthenticationError, "key is wrong"):
        client.with_options(api_key="wrong").models.list()
    with raises(openai.BadRequestError, "messages"):
        create(model=MODEL, messages=[])
    with raises(openai.APIStatusError, "over the limit"):
        create(model=MODEL, messages=user("a" * 11_000_000))
    with raises(openai.InternalServerError, "out of order"):
        create(model=MODEL, messages=user("fail"))
    with raises(openai.APIError, "out of order"):
        list(create(model=MODEL, messages=user("fail"), stream=True))


assert [model.id for model in client.models.list()] == [MODEL]
assert client.models.retrieve(MODEL).id == MODEL
chat()
responses()
failures()
print("ok")
