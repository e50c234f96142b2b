"""Drives `hermes acp` with the official ACP SDK, as an editor would.

Usage: acp_client.py HERMES PROJECT MCP_SERVER_PYTHON MCP_SERVER_SCRIPT
"""

import asyncio
import os
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import acp
from acp import schema

HERMES, PROJECT, MCP_PYTHON, MCP_SCRIPT = sys.argv[1:]


class Editor:
    def __init__(self) -> None:
        self.updates: list[Any] = []
        self.asked: list[Any] = []
        self.answer: str | None = "allow_once"
        self.spoke = asyncio.Event()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self.updates.append(update)
        if update.session_update == "agent_message_chunk":
            self.spoke.set()

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[Any], **_: Any
    ) -> Any:
        self.asked.append(tool_call)
        if self.answer is None:
            outcome = schema.DeniedOutcome(outcome="cancelled")
        else:
            chosen = next(each for each in options if each.kind == self.answer)
            outcome = schema.AllowedOutcome(
                outcome="selected", option_id=chosen.option_id
            )
        return schema.RequestPermissionResponse(outcome=outcome)

    def of(self, kind: str) -> list[Any]:
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind: str = "agent_message_chunk") -> str:
        return "".join(update.content.text for update in self.of(kind))


def text_block(text: str) -> Any:
    return schema.TextContentBlock(type="text", text=text)


def start(editor: Editor) -> AbstractAsyncContextManager[Any]:
    agent: AbstractAsyncContextManager[Any] = acp.spawn_agent_process(
        editor, HERMES, "acp", env=dict(os.environ)
    )
    return agent


async def first_run() -> str:
    editor, project = Editor(), Path(PROJECT)
    async with start(editor) as (agent, _):
        about = await agent.initialize(protocol_version=1)
        assert about.protocol_version == 1 and about.agent_capabilities.load_session
        tools = schema.McpServerStdio(
            name="sums", command=MCP_PYTHON, args=[MCP_SCRIPT], env=[]
        )
        opened = await agent.new_session(cwd=PROJECT, mcp_servers=[tools])
        session: str = opened.session_id

        async def say(text: str) -> str:
            editor.updates.clear()
            editor.spoke.clear()
            end = await agent.prompt(session_id=session, prompt=[text_block(text)])
            return str(end.stop_reason)

        assert await say("hello") == "end_turn"
        assert editor.text() == "Hello from the model."
        assert len(editor.of("agent_message_chunk")) > 1

        (project / "a.txt").write_text("one\ntwo\n")
        assert await say("edit") == "end_turn"
        [call], [result] = editor.of("tool_call"), editor.of("tool_call_update")
        assert (call.kind, result.status) == ("edit", "completed")
        assert result.tool_call_id == call.tool_call_id
        [diff] = result.content
        assert Path(diff.path) == (project / "a.txt").resolve()
        assert (diff.old_text, diff.new_text) == ("one\ntwo\n", "one\n2\n")

        (project / "build").mkdir()
        for answer in ["reject_once", None, "allow_once"]:
            editor.answer = answer
            assert await say("clean") == "end_turn"
            asked = editor.asked.pop()
            assert asked.title == "rm -rf build"
            assert asked.tool_call_id == editor.of("tool_call")[0].tool_call_id
            ran = editor.of("tool_call_update")[-1].status == "completed"
            assert ran == (answer == "allow_once") == (not (project / "build").exists())

        assert await say("add") == "end_turn"
        assert "42" in editor.of("tool_call_update")[-1].content[0].content.text

        editor.spoke.clear()
        stalled = asyncio.create_task(say("stall"))
        await editor.spoke.wait()
        await agent.cancel(session_id=session)
        assert await stalled == "cancelled"
        assert await say("hello") == "end_turn"
    return session


async def second_run(session: str) -> None:
    editor = Editor()
    async with start(editor) as (agent, _):
        await agent.initialize(protocol_version=1)
        [listed] = (await agent.list_sessions(cwd=PROJECT)).sessions
        assert listed.session_id == session
        await agent.load_session(cwd=PROJECT, session_id=session, mcp_servers=[])
        assert editor.text("user_message_chunk").startswith("helloeditclean")
        assert editor.text().startswith("Hello from the model.")
        assert len(editor.of("tool_call")) == len(editor.of("tool_call_update")) == 5
        end = await agent.prompt(session_id=session, prompt=[text_block("hello")])
        assert end.stop_reason == "end_turn"


async def main() -> None:
    async with asyncio.timeout(240):
        await second_run(await first_run())


asyncio.run(main())
