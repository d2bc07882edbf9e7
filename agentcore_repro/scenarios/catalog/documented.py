"""The rest of what upstream's manager documents and does. Here are only controls, for a patch to keep."""

from ..bugs import Bug
from ..steps import Approve, Call, Crash, Restart, Say, Turn
from .shorthand import ASKS, contract, control

_BOTH = (1, 10)  # batch sizes
_TOOLS = [Say(tools=("remember", "lookup+json")), Restart(), Say(tools=("image",), thinks=True), Say()]
_UNCLOSED = [Say(), Crash(), Say(tools=("remember",)), Crash()]
_SILENT_CALL = [Call((), ends_with="crash")]
_BEGUN_CALL = [Call((Turn("user", "Hello?", 0, None),), ends_with="crash")]

BUGS = (
    Bug(
        "conversation",
        "An ordinary conversation is not restored",
        {
            "tools": control("Tools, state, an image and reasoning", _TOOLS, count=True, batch_sizes=(1, 2, 3, 10)),
            "async": control("The same in async mode", _TOOLS, count=True, async_mode=True, batch_sizes=_BOTH),
            "async-window": control(
                "A window and an interrupt in async mode",
                [Say(), Say(), Say(), Crash(), ASKS, Crash(), Approve()],
                window=4,
                async_mode=True,
                batch_sizes=_BOTH,
            ),
            "summary": control(
                "An overflow leaves a summary",
                [Say(), Say(), Say(), Say(overflow=True), Restart(), Say()],
                summarize=True,
            ),
            "preloaded": control(
                "The agent is built with messages", [Say()], preload=("hi!", "yo!"), batch_sizes=_BOTH
            ),
            "model-fails": control("The model raises", [Say(), Say(fails=True), Crash()], batch_sizes=_BOTH),
            "blank": contract(
                "A blank message does no harm", "repository.a_blank_message_does_no_harm", batch_sizes=_BOTH
            ),
            "stored-blank": contract("Stored blank text is left out", "repository.stored_blank_text_is_left_out"),
            "before-tool": contract(
                "State is stored before a tool runs", "repository.state_is_stored_before_a_tool_runs"
            ),
            "direct-tool": contract("A direct tool call", "repository.a_direct_tool_call_is_stored", batch_sizes=_BOTH),
            "failed-write": contract("A refused write raises", "repository.a_failed_write_raises", batch_sizes=_BOTH),
            "subclass": control("A subclass encrypts through its overrides", [Say(), Say()], subclass="encrypts"),
        },
    ),
    Bug(
        "batching",
        "A batch goes too early, too late or not at all",
        {
            "size-one": contract("At size 1 each write goes at once", "batching.size_one_sends_at_once"),
            "full": contract("Messages wait until the batch is full, and go as one", "batching.waits_until_full"),
            "states": contract("States are batched too", "batching.states_are_batched"),
            "few-writes": contract("A turn that fits a batch takes two writes", "batching.a_turn_takes_few_writes"),
            "return": control("An invocation flushes as it returns", _UNCLOSED, count=True, batch_sizes=(2, 10)),
            "async-return": control(
                "So it does in async mode", _UNCLOSED, count=True, async_mode=True, batch_sizes=(1, 2, 10)
            ),
            "hang-up": control("A voice agent flushes as it stops", _BEGUN_CALL, count=True, batch_sizes=(2, 10)),
            "async-hang-up": control(
                "So it does in async mode", _SILENT_CALL, count=True, async_mode=True, batch_sizes=(1, 2, 10)
            ),
            "close": contract("close() flushes, once", "batching.close_flushes_once"),
            "with": contract("A with block flushes, also after an error", "batching.with_block_flushes"),
            "with-failure": contract("Its failed flush hides no error", "batching.with_block_tells_of_a_failed_flush"),
            "by-hand": contract("_flush_messages() flushes, and gives the events", "batching.flush_by_hand"),
            "failed-messages": contract("A failed flush keeps its messages", "batching.failed_flush_keeps_messages"),
            "failed-state": contract("A failed flush keeps its state", "batching.failed_flush_keeps_state"),
            "newer-state": contract(
                "It keeps a state that came meanwhile", "batching.failed_flush_keeps_a_newer_state"
            ),
            "interval": contract("flush_interval_seconds flushes", "batching.interval_flushes_again_and_again"),
            "interval-failure": contract("Its timer outlasts a failure", "batching.interval_outlasts_a_failure"),
            "interval-close": contract("close() stops it in mid-flush", "batching.close_during_the_timers_flush"),
            "interval-wait": contract("Its timer waits, and stops at the end", "batching.interval_is_waited_for"),
        },
    ),
    Bug(
        "metadata",
        "Events do not get their metadata",
        {
            "default": contract("default_metadata", "metadata.default_is_on_every_message", batch_sizes=_BOTH),
            "provider": contract("metadata_provider", "metadata.provider_is_asked_each_time", batch_sizes=_BOTH),
            "layers": contract(
                "A call's own overrides both", "metadata.call_overrides_provider_overrides_default", batch_sizes=_BOTH
            ),
            "limits": contract(
                "Reserved keys and a 16th are refused", "metadata.limits_are_refused", batch_sizes=_BOTH
            ),
            "replaced": contract(
                "A replaced message keeps it", "metadata.a_replaced_message_keeps_it", batch_sizes=_BOTH
            ),
        },
    ),
    Bug(
        "isolation",
        "One user's conversation reaches another",
        {
            "neighbours": contract(
                "Two actors with two sessions each", "isolation.actors_and_sessions", batch_sizes=_BOTH
            ),
            "wrong-id": contract("Another session's id is refused", "repository.another_sessions_id_is_refused"),
        },
    ),
    Bug(
        "settings",
        "A setting of the manager has no effect",
        {
            "session": contract("region_name and boto_session", "settings.region_and_session_are_used"),
            "client": contract("boto_client_config and the user agent", "settings.client_config_is_used"),
            "async": contract(
                "async_mode frees the event loop", "settings.async_mode_keeps_requests_off_the_loop", batch_sizes=_BOTH
            ),
            "read-only": contract(
                "PersistenceMode.NONE only reads", "settings.persistence_none_only_reads", batch_sizes=_BOTH
            ),
        },
    ),
)
