"""Long-term memory: the records that bear on a prompt, as one block of text for the model."""

import logging
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from bedrock_agentcore.memory.client import MemoryClient
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from strands.types.content import Message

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


def context_for(found: list[str], found_before: Collection[str], history: list[Message], tag: str) -> str | None:
    """Return the block that brings the model up to date, or None if it is.

    Earlier blocks stay, since a change would break thinking signatures and prompt caches. So a record is left out if
    the history has it and the last search found it too. One that has come back may overrule a later one, and is added.
    """
    opening, closing = f"<{tag}>", f"</{tag}>"
    texts = [block.get("text") or "" for each in history if each["role"] == "user" for block in each["content"]]
    blocks = [f"\n{text.partition(opening)[2].partition(closing)[0]}\n" for text in texts if opening in text]
    newest = blocks[-1] if blocks else ""

    def is_in(text: str, some: list[str]) -> bool:
        return any(f"\n{text}\n" in block for block in some)

    new = [text for text in found if not is_in(text, blocks if text in found_before else [newest])]
    if not new and any(text not in found and is_in(text, [newest]) for text in found_before):
        new = found  # or the newest context would be one with a record that is gone
    return opening + "\n".join(new) + closing if new else None
