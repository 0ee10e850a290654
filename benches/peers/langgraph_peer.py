"""LangGraph baseline: SQLite checkpointer (time travel) plus token streaming (live view)."""

import asyncio
import operator
import sys
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send


class State(TypedDict, total=False):
    step: int
    draft: str
    results: Annotated[list[str], operator.add]


class Item(TypedDict):
    item: int


def chain(llm: ChatOpenAI, size: int) -> StateGraph:
    async def agent(state: State) -> State:
        reply = await llm.ainvoke([("system", "Improve the draft."), ("user", state["draft"])])
        return {"draft": reply.text, "step": state["step"] + 1}

    graph = StateGraph(State).add_node(agent).add_edge(START, "agent")
    return graph.add_conditional_edges("agent", lambda s: "agent" if s["step"] < size else END)


def fanout(llm: ChatOpenAI, size: int) -> StateGraph:
    async def worker(state: Item) -> State:
        reply = await llm.ainvoke([("system", "Describe the item."), ("user", f"item {state['item']}")])
        return {"results": [reply.text]}

    async def reduce(state: State) -> State:
        reply = await llm.ainvoke([("system", "Summarise."), ("user", "\n".join(state["results"]))])
        return {"draft": reply.text}

    graph = StateGraph(State).add_node(worker).add_node(reduce).add_edge("worker", "reduce")
    return graph.add_conditional_edges(START, lambda _: [Send("worker", {"item": i}) for i in range(size)])


async def main(base_url: str, workload: str, size: int) -> None:
    llm = ChatOpenAI(model="mock", base_url=base_url, api_key="mock", stream_usage=True, max_retries=0)
    builder = (fanout if workload == "fanout" else chain)(llm, size)
    config = {"configurable": {"thread_id": "bench"}, "recursion_limit": size + 10, "max_concurrency": 64}
    async with AsyncSqliteSaver.from_conn_string("run.db") as saver:
        graph = builder.compile(checkpointer=saver)
        async for _ in graph.astream({"step": 0, "draft": "start"}, config, stream_mode=["messages", "updates"]):
            pass


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
