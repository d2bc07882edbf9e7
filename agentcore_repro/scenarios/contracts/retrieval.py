"""Long-term records, and how they reach the model."""

from typing import Any

from strands.hooks import MessageAddedEvent

from ...fake import Errors
from .. import managers
from ..bidi import Dialect
from .app import App, message


def namespaces_are_filled_in(app: App) -> None:
    actor, session = app.stage.actor_id, app.session_id
    own = {"By actor.": f"/a/{actor}/", "By session.": f"/s/{session}/", "By strategy.": f"/strategy-1/{actor}/deep/"}
    others = {"Another actor's.": "/a/another/", "Another session's.": "/s/another/", "Not asked for.": "/x/"}
    for text, namespace in (own | others).items():
        app.fake.add_record(text, namespace)
    namespaces = {
        "/a/{actorId}/": _config(),
        "/s/{sessionId}/": _config(),
        "/{memoryStrategyId}/{actorId}/": _config(strategy_id="strategy-1"),
    }
    app.expect("records that the model got", sorted(_recalled(app, namespaces)), sorted(own))


def top_k_limits_each_namespace(app: App) -> None:
    for rank in range(13):
        app.fake.add_record(f"Few {rank}.", "/few/", score=0.9 - rank / 100)
        app.fake.add_record(f"Many {rank}.", "/many/", score=0.9 - rank / 100)
    found = _recalled(app, {"/few/": _config(top_k=2), "/many/": _config(top_k=12)})
    for name, number in (("Few", 2), ("Many", 12)):
        app.expect("records", [t for t in found if t.startswith(name)], [f"{name} {rank}." for rank in range(number)])


def relevance_is_a_threshold(app: App) -> None:
    for score in (0.9, 0.5, 0.4, 0.0):
        app.fake.add_record(f"Strict {score}", "/strict/", score=score)
    app.fake.add_record("Lax 0.0", "/lax/", score=0.0)
    found = _recalled(app, {"/strict/": _config(relevance_score=0.5), "/lax/": _config(relevance_score=0.0)})
    app.expect("records that the model got", sorted(found), ["Lax 0.0", "Strict 0.5", "Strict 0.9"])


def context_goes_before_the_prompt_in_its_tag(app: App) -> None:
    app.fake.add_record(" Likes tea. ", "/facts/")
    agent = app.agent(app.manager(retrieval_config={"/facts/": _config()}, context_tag="notes"))
    app.say(agent, [{"text": "one."}, {"text": "two."}])
    expected = [{"text": text} for text in ("<notes>Likes tea.</notes>", "one.", "two.")]
    app.expect("the prompt that the model got", agent.model.sent[0][-1]["content"], expected)


def each_prompt_is_the_query_once(app: App) -> None:
    for async_mode in (False, True):
        app.fake.requests.clear()
        agent = app.agent(app.manager(retrieval_config={"/facts/": _config()}, async_mode=async_mode))
        app.say(agent, "one.", tools=("lookup",))
        app.say(agent, "two.")
        queries = [each.params["searchCriteria"]["searchQuery"] for each in app.requests("RetrieveMemoryRecords")]
        app.expect("queries", queries, ["one.", "two."])


def context_goes_with_the_newest_prompt(app: App) -> None:
    agent = app.agent(app.manager(retrieval_config={"/facts/": _config()}))
    app.say(agent, "one.")
    app.fake.add_record("Likes tea.", "/facts/")
    app.say(agent, "two.")
    app.expect("messages with the record", ["Likes tea." in repr(m) for m in agent.model.sent[0]], [False, False, True])


def nothing_found_adds_nothing(app: App) -> None:
    app.fake.add_record(" ", "/facts/")
    for namespaces in (None, {"/facts/": _config(), "/empty/": _config()}):
        agent = app.agent(app.manager(retrieval_config=namespaces))
        app.say(agent, "one.")
        app.expect("the prompt that the model got", agent.model.sent[0][-1]["content"], [{"text": "one."}])
        app.expect("searches", len(app.requests("RetrieveMemoryRecords")), len(namespaces or {}))


def a_failing_namespace_costs_only_its_own(app: App) -> None:
    app.fake.add_record("Likes tea.", "/facts/")
    namespaces = {"/{no such field}/": _config(), "/facts/": _config(), "/{nor this}/": _config()}
    app.expect("records that the model got", _recalled(app, namespaces), ["Likes tea."])
    with app.during(Errors(403, "RetrieveMemoryRecords")):
        app.say(app.agent(app.manager(retrieval_config={"/facts/": _config()})), "two.")


def a_voice_agent_gets_none(app: App) -> None:
    app.fake.add_record("Likes tea.", "/facts/")
    manager = app.manager(retrieval_config={"/facts/": _config()})
    agent = Dialect().new_agent(manager)
    agent.messages.append(message("one.").message)
    manager.retrieve_customer_context(MessageAddedEvent(agent=agent, message=agent.messages[-1]))
    app.expect("its prompt", agent.messages[-1]["content"], [{"text": "one."}])


def _config(**fields: Any) -> Any:
    return managers.config_class("RetrievalConfig", *fields)(**fields)


def _recalled(app: App, namespaces: dict[str, Any]) -> list[str]:
    """The lines of the context that the model gets for a prompt."""
    agent = app.agent(app.manager(retrieval_config=namespaces))
    app.say(agent, "one.")
    texts = [block.get("text", "") for message in agent.model.sent[0] for block in message["content"]]
    contexts = [text.partition("<user_context>")[2].partition("</user_context>")[0] for text in texts]
    return [line for context in contexts for line in context.splitlines() if line]
