"""Prints the milliseconds of a turn, for one peer: PEER PLACE RUNS TURNS. PLACE is a SQLite file or a Postgres URL.

A turn is a reply and a tool call that add 1 kB each. The peer `dbos-wake` prints how long a waiting run takes to wake.
"""

import os
import sqlite3
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

peer, place, runs, turns = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
is_postgres = "://" in place
KILOBYTE = "x" * 1000


def checkpointer():
    if not is_postgres:
        from langgraph.checkpoint.sqlite import SqliteSaver

        return SqliteSaver(sqlite3.connect(place, check_same_thread=False))
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg_pool import ConnectionPool

    saver = PostgresSaver(ConnectionPool(place, max_size=20, kwargs={"autocommit": True}, open=True))
    saver.setup()
    return saver


def langgraph():
    from langgraph.channels import DeltaChannel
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
    app = graph.compile(checkpointer=checkpointer())

    def work():
        config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 4 * turns}
        return app.invoke({"messages": []}, config, durability="sync")["messages"]

    return work


def dbos_url():
    if is_postgres:
        return place.replace("postgres://", "postgresql://")
    sqlite3.connect(place).execute("PRAGMA journal_mode = WAL")
    return f"sqlite:///{place}"


def dbos():
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": dbos_url(), "log_level": "ERROR"})

    @DBOS.step()
    def step():
        return KILOBYTE

    @DBOS.workflow()
    def work():
        return [len(step()) for _ in range(2 * turns)]

    DBOS.launch()
    return work


def dbos_wake():
    """The client has connections of its own, so its message reaches the run only through the database."""
    from dbos import DBOS, DBOSClient

    DBOS(config={"name": "bench", "system_database_url": dbos_url(), "log_level": "ERROR"})

    @DBOS.step()
    def pay():
        return time.time()

    @DBOS.workflow()
    def wait():
        DBOS.recv()
        return pay()

    DBOS.launch()
    client, samples = DBOSClient(system_database_url=dbos_url()), []
    for _ in range(runs):
        handle = DBOS.start_workflow(wait)
        time.sleep(0.1)
        sent = time.time()
        client.send(handle.workflow_id, "approved")
        samples.append(handle.get_result() - sent)
    return statistics.median(samples)


def turn():
    run = {"langgraph": langgraph, "dbos": dbos}[peer]()
    start = time.perf_counter()
    with ThreadPoolExecutor(runs) as threads:
        assert list(threads.map(lambda _: len(run()), range(runs))) == [2 * turns] * runs
    return (time.perf_counter() - start) / (runs * turns)


print(1000 * (dbos_wake() if peer == "dbos-wake" else turn()), flush=True)
os._exit(0)
