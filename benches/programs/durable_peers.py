"""Prints the milliseconds of a turn and the bytes of the file, for one peer: PEER FILE TURNS.

A turn is a reply and a tool call that add 1 kB each.
"""

import os
import sqlite3
import sys
import time
from typing import Annotated, TypedDict

peer, path, turns = sys.argv[1], sys.argv[2], int(sys.argv[3])
KILOBYTE = "x" * 1000


def langgraph():
    from langgraph.channels import DeltaChannel
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    def extend(state, writes):
        return state + [message for write in writes for message in write]

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(extend)]

    graph = StateGraph(State)
    for node in ("model", "tool"):
        graph.add_node(node, lambda _: {"messages": [KILOBYTE]})
    graph.add_edge(START, "model")
    graph.add_edge("model", "tool")
    graph.add_conditional_edges("tool", lambda state: END if len(state["messages"]) >= 2 * turns else "model")
    app = graph.compile(checkpointer=SqliteSaver(sqlite3.connect(path, check_same_thread=False)))
    config = {"configurable": {"thread_id": "1"}, "recursion_limit": 4 * turns}
    return lambda: app.invoke({"messages": []}, config, durability="sync")["messages"]


def dbos():
    from dbos import DBOS

    sqlite3.connect(path).execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})

    @DBOS.step()
    def step():
        return KILOBYTE

    @DBOS.workflow()
    def work():
        return [len(step()) for _ in range(2 * turns)]

    DBOS.launch()
    return work


run = {"langgraph": langgraph, "dbos": dbos}[peer]()
start = time.perf_counter()
assert len(run()) == 2 * turns
took = time.perf_counter() - start
sqlite3.connect(path).execute("PRAGMA wal_checkpoint(TRUNCATE)")
print(took * 1000 / turns, os.path.getsize(path), flush=True)
os._exit(0)
