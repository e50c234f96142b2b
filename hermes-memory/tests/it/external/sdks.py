"""sdks.py SERVICE URL KEY: makes the calls of `sdks.rs` through the service's official SDK."""

import asyncio
import sys
from datetime import UTC, datetime
from typing import Any

AT = datetime.fromtimestamp(1_700_000_000, UTC)
TURN = "00000000-0000-4000-a000-000000000001"
TRANSCRIPT = "User: I prefer tea\nAssistant: Noted"
SPACE = "hermes_guest_ana"


def honcho(url: str, key: str) -> None:
    from honcho import Honcho
    from honcho.api_types import SessionPeerConfig

    client = Honcho(api_key=key, base_url=url, workspace_id=SPACE)
    guest, agent = client.peer("guest"), client.peer("hermes")
    peers = [
        (guest, SessionPeerConfig(observe_me=True, observe_others=False)),
        (agent, SessionPeerConfig(observe_me=False, observe_others=True)),
    ]
    client.session("s1", peers=peers).add_messages(
        [
            guest.message("I prefer tea", created_at=AT),
            agent.message("Noted", created_at=AT),
        ]
    )
    context = agent.context(target="guest", search_query="tea", max_conclusions=10)
    assert "tea" in context.representation
    assert "tea" in guest.search("tea", limit=5)[0].content
    conclusions = agent.conclusions_of("guest")
    conclusions.create([{"content": "Has tea"}])
    assert conclusions.query("tea", top_k=5)[0].content == "Has tea"
    for session in client.sessions():
        session.delete()
    client.delete_workspace(SPACE)


def mem0(url: str, key: str) -> None:
    from mem0 import MemoryClient

    client, user = MemoryClient(api_key=key, host=url), "hermes-user_guest_ana"
    turn = [
        {"role": "user", "content": "I prefer tea"},
        {"role": "assistant", "content": "Noted"},
    ]
    client.add(turn, user_id=user, agent_id="hermes", infer=True)
    client.add("Has tea", user_id=user, agent_id="hermes", infer=False)
    assert client.search("tea", filters={"user_id": user}, top_k=5)["results"]
    client.delete_all(user_id=user)


def supermemory(url: str, key: str) -> None:
    from supermemory import Supermemory

    def checked(answer: Any) -> Any:
        """This SDK builds its models without validating them."""
        return type(answer).model_validate(
            answer.model_dump(by_alias=True, exclude_unset=True)
        )

    client = Supermemory(api_key=key, base_url=url)
    checked(client.add(SPACE, content=TRANSCRIPT, id="s1", date="2023-11-14T22:13:20Z"))
    client.add(SPACE, content="Has tea")
    found = checked(client.search(SPACE, query="tea", search_mode="hybrid", limit=5))
    assert found.results[0].chunk == TRANSCRIPT
    assert checked(client.profile(SPACE)).profile.static[0].memory == TRANSCRIPT
    checked(client.namespaces.delete(SPACE))


def hindsight(url: str, key: str) -> None:
    from hindsight_client import Hindsight

    async def calls() -> None:
        client = Hindsight(base_url=url, api_key=key)
        item = {
            "content": TRANSCRIPT,
            "context": "a conversation between the user and their assistant",
            "timestamp": AT,
            "document_id": TURN,
            "tags": ["session:s1"],
        }
        await client.aretain_batch(SPACE, [item], retain_async=True, operation_id=TURN)
        await client.aretain_batch(SPACE, [{"content": "Has tea"}], retain_async=True)
        types = ["observation", "world", "experience"]
        found = await client.arecall(
            SPACE, "tea", types=types, budget="mid", max_tokens=1024
        )
        assert found.results[0].text == TRANSCRIPT
        await client.adelete_bank(SPACE)
        await client.aclose()

    asyncio.run(calls())


if __name__ == "__main__":
    services = {
        service.__name__: service for service in (honcho, mem0, supermemory, hindsight)
    }
    services[sys.argv[1]](*sys.argv[2:])
