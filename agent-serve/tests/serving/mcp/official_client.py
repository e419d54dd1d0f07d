"""Calls the tests' server with the official client, which checks each result against its tool's schema.

The arguments are `auto`, `legacy` or `kill`, and then the server's URL or command.
"""

import os
import signal
import sys
from pathlib import Path
from typing import Any, Literal

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, Request, RequestParams, Result

mode, *server = sys.argv[1:]
folder = Path(os.environ["MCP_SERVER_FOLDER"])
CLAIM = {"key": "t-88", "order": 7}
REFUNDED = {"output": "Refunded."}


def transport():
    if server[0].startswith("http://"):
        http = httpx2.AsyncClient(headers={"authorization": "Bearer acme/ada"}, trust_env=False)
        return streamable_http_client(server[0], http_client=http)
    return StdioServerParameters(command=server[0], args=server[1:], env=dict(os.environ))


def outcome(result):
    return result.meta["agent-serve/outcome"] if result.is_error else result.structured_content


async def calls():
    steps = []

    async def on_progress(progress, total, message):
        steps.append(message)

    async with Client(transport(), mode=mode) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        listed = await client.list_tools()
        assert [tool.name for tool in listed.tools] == ["broken", "desk", "quick", "slow"]
        assert outcome(await client.call_tool("quick", {"order": 7}, progress_callback=on_progress)) == REFUNDED
        assert "The agent is calling `refund`." in steps
        assert outcome(await client.call_tool("broken", {"order": 7})) == "failed"
        assert outcome(await client.call_tool("desk", CLAIM)) == "waiting"
        (folder / "approve").touch()
        while (result := outcome(await client.call_tool("desk", CLAIM))) == "waiting":
            await anyio.sleep(0.05)
        assert result == REFUNDED


class NewTask(Result):
    result_type: Literal["task"]
    task_id: str


class TaskParams(RequestParams):
    task_id: str


class GetTask(Request[TaskParams, Literal["tasks/get"]]):
    method: Literal["tasks/get"] = "tasks/get"
    params: TaskParams


class Task(Result):
    status: str
    status_message: str = ""
    result: dict[str, Any] | None = None


class Tasks(ClientExtension):
    """The client has no tasks of its own, so they are added through its interface for extensions."""

    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        async def keep_id(task, context):
            self.task_id = task.task_id
            return CallToolResult(content=[], is_error=True)

        return [ResultClaim(result_type="task", model=NewTask, resolve=keep_id)]

    async def poll(self, client, until):
        request = GetTask(params=TaskParams(task_id=self.task_id))
        while not until(task := await client.session.send_request(request, Task)):
            await anyio.sleep(0.05)
        return task


async def task_across_a_kill():
    tasks = Tasks()
    async with Client(transport(), extensions=[tasks]) as client:
        await client.call_tool("desk", CLAIM)
        await tasks.poll(client, lambda task: "a person" in task.status_message)
        os.kill(int((folder / "pid").read_text()), signal.SIGKILL)

    async with Client(transport(), extensions=[tasks]) as client:
        await tasks.poll(client, lambda task: "a person" in task.status_message)
        (folder / "approve").touch()
        task = await tasks.poll(client, lambda task: task.status != "working")
        assert (task.status, task.result["structuredContent"]) == ("completed", REFUNDED)


async def main():
    with anyio.fail_after(60):
        await (task_across_a_kill() if mode == "kill" else calls())


anyio.run(main)
