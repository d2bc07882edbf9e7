"""Long-term memory: the records that bear on a prompt, as one block of text for the model."""

import logging
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from bedrock_agentcore.memory.client import MemoryClient
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from strands.types.content import Message

from ..format.messages import text_of

logger = logging.getLogger(__name__)

_MAX_QUERY, _MAX_RECORDS = 10_000, 100  # the service's limits


def search(memory_client: MemoryClient, config: AgentCoreMemoryConfig, query: str) -> list[str]:
    """Return the relevant records' texts, made unable to close the tag. A turn goes on without a search that fails."""
    namespaces = config.retrieval_config or {}

    def search_one(namespace: str) -> list[str]:
        wanted = namespaces[namespace]
        try:
            records = memory_client.retrieve_memories(
                memory_id=config.memory_id,
                namespace_path=namespace.format(
                    actorId=config.actor_id, sessionId=config.session_id, memoryStrategyId=wanted.strategy_id or ""
                ),
                query=query[:_MAX_QUERY],
                top_k=min(wanted.top_k, _MAX_RECORDS),
            )
        except Exception as error:
            logger.error("Session %s: could not search %s: %s", config.session_id, namespace, type(error).__name__)
            return []
        relevant = [record for record in records if record.get("score", 0.0) >= wanted.relevance_score]
        return [text for record in relevant if (text := record["content"].get("text", "").strip())]

    with ThreadPoolExecutor() as pool:
        found = [text for texts in pool.map(search_one, namespaces) for text in texts]
    tag = re.compile(rf"<(?=[\s/]*{re.escape(config.context_tag)})", re.IGNORECASE)
    return list(dict.fromkeys(tag.sub("&lt;", text) for text in found))


def still_to_tell(found: list[str], found_before: Collection[str], history: list[Message], tag: str) -> list[str]:
    """Return the records that bring the model up to date.

    Earlier blocks stay, since a change would break thinking signatures and prompt caches. So a record is left out if
    the history has it and the last search found it too. One that has come back may overrule a later one, and is added.
    """
    blocks = _contexts_in(history, tag)
    newest = blocks[-1:]
    new = [text for text in found if not _is_in(text, blocks if text in found_before else newest)]
    if not new and any(text not in found and _is_in(text, newest) for text in found_before):
        return found  # or the newest context would be one with a record that is gone
    return new


def missing_from(history: list[Message], records: list[str], tag: str) -> list[str]:
    """Return those of the records that no context in the history has."""
    blocks = _contexts_in(history, tag)
    return [text for text in records if not _is_in(text, blocks)]


def add_context(prompt: Message, records: list[str], tag: str) -> None:
    prompt["content"].insert(0, {"text": f"<{tag}>" + "\n".join(records) + f"</{tag}>"})


def _contexts_in(history: list[Message], tag: str) -> list[str]:
    opening, closing = f"<{tag}>", f"</{tag}>"
    texts = [text_of(block) for each in history if each["role"] == "user" for block in each["content"]]
    return [text.partition(opening)[2].partition(closing)[0] for text in texts if opening in text]


def _is_in(record: str, contexts: list[str]) -> bool:
    return any(f"\n{record}\n" in f"\n{context}\n" for context in contexts)
