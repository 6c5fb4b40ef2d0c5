from typing import Any

from cutoff_guard import CutoffGuard
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from harness import Result, Trial


def run(trial: Trial) -> Result:
    model = ChatOpenAI(
        model="gpt-4o-mini",
        base_url=trial.base_url,
        api_key=trial.api_key,
        use_responses_api=trial.wire == "responses",
        **trial.settings,
    ).bind_tools([trial.tool])

    def call_model(state: MessagesState) -> dict[str, Any]:
        return {"messages": [CutoffGuard().invoke(model, state["messages"])]}

    graph = StateGraph(MessagesState).add_node(call_model).add_node(ToolNode([trial.tool]))
    graph.add_edge(START, "call_model").add_edge("tools", "call_model")
    graph.add_conditional_edges("call_model", tools_condition)
    state = graph.compile().invoke({"messages": [("user", trial.prompt)]})
    return Result(state["messages"][-1].text, returned=state)
