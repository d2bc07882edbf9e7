"""The vocabulary. Every value prints as the Python that makes it."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Annotated, Any, Literal, dataclass_transform

from pydantic import AfterValidator, Field, InstanceOf
from pydantic_core import core_schema

from ..errors import NUMBER, UsageError, checked, require_known
from ..fake import Fault

TOOLS = ("lookup", "long", "json", "image", "remember", "approve", "odd")
EDITS = ("undo", "clear", "insert", "swap", "reword", "pin", "rewind")
SUBCLASSES = ("copies", "threads", "encrypts")
UNSTORABLE = "unstorable"  # a message with this word may raise once, and come back as a placeholder
DAY = 86_400

Count = Annotated[int, Field(ge=0, le=100_000_000), NUMBER]
Seconds = Annotated[int | float, Field(ge=0, le=365 * DAY), NUMBER]
Skew = Annotated[int | float, Field(ge=-365 * DAY, le=365 * DAY), NUMBER]
BatchSize = Annotated[int, Field(ge=1, le=100), NUMBER]
Seed = Annotated[int, Field(gt=-(2**63), lt=2**63), NUMBER]
Name = Annotated[str, Field(min_length=1)]


def _known_tools(rounds: tuple[str, ...]) -> tuple[str, ...]:
    require_known("tool", [name for calls in rounds for name in calls.split("+")], TOOLS)
    if any(calls.count("+") >= 6 for calls in rounds):
        raise ValueError("a round has at most six calls")
    return rounds


Rounds = Annotated[tuple[str, ...], AfterValidator(_known_tools)]


class Value:
    def __post_init__(self) -> None:
        """Refuse what could only fail later, and turn lists into tuples so that every value can be hashed."""
        for field in fields(self):  # type: ignore[arg-type]
            if (value := getattr(self, field.name)) is not field.default:
                value = checked(f"{field.name} in {type(self).__name__}", value, field.type)
                object.__setattr__(self, field.name, value)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        return core_schema.is_instance_schema(cls)  # it was checked when it was made

    def __repr__(self) -> str:
        values = [(field, getattr(self, field.name)) for field in fields(self)]  # type: ignore[arg-type]
        shown = [
            repr(value) if field.default is MISSING else f"{field.name}={value!r}"
            for field, value in values
            if value != field.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass_transform(frozen_default=True)
def _value(cls: Any) -> Any:
    return dataclass(frozen=True, repr=False)(cls)


@_value
class Repeat(Value):
    """Long text."""

    text: str
    times: Count


@_value
class Image(Value):
    """An attachment of this many bytes."""

    size: Count


class Step(Value):
    pass


@_value
class Say(Step):
    """One invocation, with what the scripted model does in it.

    `prompt` is numbered if None, and left out if empty. `tools` has one entry for each round of calls, from `TOOLS`;
    `"lookup+json"` calls two at once, `remember` writes to the state, `approve` interrupts and `odd` returns what is
    not JSON. `edit`, from `EDITS`, is what the app does to the history just before.
    """

    prompt: str | Repeat | tuple[str | Repeat | Image, ...] | None = None
    reply: str | Repeat | None = None
    tools: Rounds = ()
    agent: Name = "default"
    thinks: bool = False  # reasoning and text come with every reply and tool call
    redact: bool = False  # a guardrail redacts the last user message: the prompt, or the last tool results
    overflow: bool = False  # the context window overflows once
    fails: bool = False  # the model raises
    cancel: bool = False  # the task is cancelled once the model has replied
    edit: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known("edit", [self.edit] if self.edit else [], EDITS)


@_value
class Approve(Step):
    """Answer the pending interrupt, if there is one. `Say` does so too before it speaks."""

    agent: Name = "default"
    redact: bool = False


@_value
class Restart(Step):
    """Close the manager, restore every agent through a new one, and compare each with its twin."""


@_value
class Crash(Step):
    """A restart without `close()`."""


@_value
class Switch(Step):
    """Another process serves the next turns. Each keeps its manager and its agents until a restart."""

    process: Count  # 0 is the first


@_value
class Overlap(Step):
    """While one turn waits for its model, or for its tool if it has one, another process serves a whole turn."""

    tools: Rounds = ()
    other_tools: Rounds = ()


@_value
class LateWrite(Step):
    """One of a turn's writes, counted from 0, arrives only after other processes have served so many turns."""

    write: Count = 0
    turns: Annotated[int, Field(ge=1, le=1000), NUMBER] = 3
    tools: Rounds = ()


@_value
class Erase(Step):
    """An admin replaces the history's first prompt. Another process then serves a turn, while the list trails both."""


@_value
class UpstreamSays(Step):
    """One request is served by upstream's manager, as in a rolling deploy."""

    tools: Rounds = ()


@_value
class Wait(Step):
    seconds: Seconds


@_value
class Inject(Step):
    fault: InstanceOf[Fault]


@_value
class Heal(Step):
    fault: InstanceOf[Fault]


@_value
class Stored(Step):
    """Start from a session of this many turns in upstream's format, or in its format before 1.3.0."""

    turns: Count
    oldest_format: bool = False


@_value
class Foreign(Step):
    """Another program writes plain text into the session."""

    text: str
    as_blob: bool = False


@_value
class Remember(Step):
    """The actor has this long-term record, and the manager is set to retrieve."""

    text: str


@_value
class Extractable(Step):
    """Check that long-term memory gets this text from this role, once for each time that it was said."""

    text: str | Repeat
    role: Literal["user", "assistant"] = "user"


@_value
class Contract(Step):
    """Call the manager's own methods, and check what its docs promise: `module.function` in `contracts`."""

    name: Annotated[str, Field(pattern=r"^\w+\.\w+$")]


@_value
class ReadBack(Step):
    """Check `list_messages` and `read_message` against what was said."""

    limit: Count
    offset: Count


@_value
class DeleteSession(Step):
    pass


@_value
class Orchestrate(Step):
    """A graph or swarm is interrupted at its second node, and resumed through a new manager."""

    kind: Literal["graph", "swarm"]


@_value
class Turn(Value):
    """Words in a voice call, with the seconds of the script at which they start and finish, if they ever do."""

    role: Literal["user", "assistant", "reasoning"]
    text: str
    starts: Seconds
    finishes: Seconds | None


@_value
class Call(Step):
    """A voice call with a `BidiAgent`; what it stored is then restored by another. A later `Say` goes on from it."""

    turns: tuple[Turn, ...]
    # close() follows the stop, comes before it, or never. "with" leaves the manager's block before the stop.
    ends_with: Literal["stop", "close", "crash", "with"] = "stop"
    slow_writes: bool = False  # no write completes until the reply's audio has been heard


@_value
class Scenario(Value):
    """Steps and settings. A restart, one more turn and another restart follow, unless the last step is a `Call`."""

    steps: Annotated[Sequence[Step], AfterValidator(tuple)]
    batch_size: BatchSize = 1
    window: Count | None = None  # Strands' default if None
    summarize: bool = False  # on overflow, in place of the sliding window
    count: bool = True  # a hook counts model calls in the agent's state
    preload: tuple[str, ...] = ()  # the first agent's `messages=`, user first
    async_mode: bool = False
    flush_interval: Annotated[float, Field(gt=0, le=DAY), NUMBER] | None = None
    filter_tools: bool = False
    openai: bool = False  # upstream's OpenAI converter
    tagged: bool = False  # each message has a metadata key of its own
    seed: Seed = 0
    subclass: str | None = None  # from `SUBCLASSES`: the app overrides the manager's methods
    gap: Seconds = 0  # of virtual time before each restart
    clocks: tuple[Skew, ...] = ()  # for each process, how many seconds its clock is ahead; they repeat

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known("subclass", [self.subclass] if self.subclass else [], SUBCLASSES)
        for index, step in enumerate(self.steps):
            if isinstance(step, Heal) and Inject(step.fault) not in self.steps[:index]:
                raise UsageError(f"{step!r} heals a fault that no earlier step injects")


def text_of(part: str | Repeat) -> str:
    return part if isinstance(part, str) else part.text * part.times
