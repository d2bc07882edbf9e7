"""Generated scenarios: a Hypothesis state machine draws them, and a failing one is shrunk. It needs no SDK."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from ..errors import UsageError
from ..fake import ClockSkew, Errors, FixedLag, LostReplies, Misses, RateLimits, Refusals
from .steps import (
    EDITS,
    SUBCLASSES,
    UNSTORABLE,
    Approve,
    Crash,
    Erase,
    Foreign,
    Heal,
    Inject,
    LateWrite,
    Overlap,
    Remember,
    Restart,
    Say,
    Scenario,
    Step,
    Switch,
    UpstreamSays,
    Wait,
)

# Each level adds to the one before. The plainest comes first, so that the plainest bug is the one reported.
PLAIN, UNUSUAL, SHARED, LATE, FAULTY = range(5)
_SHARES = {PLAIN: 0.1, UNUSUAL: 0.2, SHARED: 0.2, LATE: 0.2, FAULTY: 0.3}
_AT_LEAST = 12  # plain scenarios, however few were asked for in all

_RARELY = st.sampled_from([False, False, False, True])
_SAFE_TOOLS = st.lists(st.sampled_from(["lookup", "remember", "lookup+json"]), max_size=2).map(tuple)
_SKEWS = st.sampled_from([-3600, -2, 2, 3600])
_COUNTS = {"after": st.integers(0, 5), "times": st.sampled_from([1, 3, 12, None])}
_FAULTS = st.one_of(
    st.builds(
        Errors,
        st.sampled_from([403, 409, 429, 500]),
        st.sampled_from([None, "CreateEvent", "CreateEvent", "ListEvents", "DeleteEvent"]),
        **_COUNTS,
    ),
    st.builds(LostReplies, st.sampled_from(["CreateEvent", "DeleteEvent"]), **_COUNTS),
    st.builds(Misses, st.sampled_from([1.0, 0.5]), st.sampled_from(["both", "session", "agent", "newest"])),
    st.builds(FixedLag, st.just(300)),
    st.builds(RateLimits),
    st.just(Refusals(UNSTORABLE)),
)


Test = Callable[[Scenario], object]


def search(fails: Test, examples: int, seed: int = 0, is_fair: Test | None = None) -> Scenario | None:
    """Try this many scenarios, and give the first that fails, shrunk.

    With `is_fair`, each is first cut down to what that accepts. It then has no faults, which strike by the request and
    so never hit two managers alike.
    """
    if is_fair is None:
        failing = next(filter(fails, generate(examples, seed)), None)
        return failing and shrink(failing, fails)
    parts = (_largest_part(scenario, is_fair) for scenario in generate(examples, seed, faults=False))
    failing = next((part for part in parts if part.steps and fails(part)), None)
    return failing and shrink(failing, lambda scenario: fails(scenario) and is_fair(scenario))


def _largest_part(scenario: Scenario, is_fair: Test) -> Scenario:
    if is_fair(scenario):
        return scenario
    part = replace(scenario, steps=())
    for step in scenario.steps:
        if is_fair(longer := replace(part, steps=(*part.steps, step))):
            part = longer
    return part


def generate(examples: int, seed: int = 0, faults: bool = True) -> Iterator[Scenario]:
    left, last = examples, FAULTY if faults else SHARED
    for level in range(last + 1):
        share = max(round(examples * _SHARES[level]), _AT_LEAST if level == PLAIN else 0)
        count = left if level == last else min(left, share)
        left -= count
        if count:
            yield from _draw(level, count, seed)[:count]


def shrink(scenario: Scenario, fails: Test) -> Scenario:
    """Drop steps and settings for as long as it still fails. Far fewer plays than Hypothesis' own shrinker takes."""
    while simpler := next(filter(fails, _simpler(scenario)), None):
        scenario = simpler
    return scenario


def _simpler(scenario: Scenario) -> Iterator[Scenario]:
    steps = list(scenario.steps)
    for index in reversed(range(len(steps))):
        follows_skew = index > 0 and isinstance(getattr(steps[index - 1], "fault", None), ClockSkew)
        if not follows_skew:  # the crash that makes it another host
            with suppress(UsageError):  # it would heal what is never injected
                yield replace(scenario, steps=steps[:index] + steps[index + 1 :])
    yield from _defaults(scenario)
    for index, step in enumerate(steps):
        for plainer in [Restart()] if step == Crash() else _defaults(step):
            yield replace(scenario, steps=[*steps[:index], plainer, *steps[index + 1 :]])


def _defaults(value: Any) -> Iterator[Any]:
    for field in fields(value):
        if field.default is not MISSING and getattr(value, field.name) != field.default:
            yield replace(value, **{field.name: field.default})


def _draw(level: int, count: int, seed: int) -> list[Scenario]:
    class Sessions(RuleBasedStateMachine):
        scenario: Scenario | None = None

        @initialize(scenario=_settings(level))
        def start(self, scenario: Scenario) -> None:
            self.scenario, self.steps = scenario, list(scenario.steps)
            self.faults: list[Any] = []

        def do(self, *steps: Step) -> None:
            self.steps += steps

        @rule(turn=_turns(level))
        def say(self, turn: Say) -> None:
            self.do(turn)

        @rule(turn=_turns(level), restart=st.sampled_from([Restart(), Crash()]))
        def serve_a_request(self, turn: Say, restart: Step) -> None:
            self.do(turn, restart)

        @precondition(lambda self: self.steps and isinstance(self.steps[-1], Say | Approve | Inject | Foreign))
        @rule(step=st.sampled_from([Restart(), Crash()]))
        def restart(self, step: Step) -> None:
            self.do(step)

        @precondition(lambda self: self.has_asked())
        @rule(redact=st.booleans() if level >= UNUSUAL else st.just(False))
        def approve(self, redact: bool) -> None:
            self.do(Approve(redact=redact))

        @precondition(lambda self: level >= UNUSUAL and self.steps)
        @rule(step=st.sampled_from([Foreign("A note."), Wait(150), Wait(2 * 86400)]))
        def meanwhile(self, step: Step) -> None:
            self.do(step)

        @precondition(lambda self: level >= SHARED and self.steps)
        @rule(process=st.integers(0, 2), turn=_turns(level))
        def serve_elsewhere(self, process: int, turn: Say) -> None:
            self.do(Switch(process), turn)

        @precondition(lambda self: level >= SHARED and self.steps)
        @rule(step=st.builds(Overlap, _SAFE_TOOLS, _SAFE_TOOLS) | st.builds(UpstreamSays, _SAFE_TOOLS))
        def share(self, step: Step) -> None:
            self.do(step)

        @precondition(lambda self: level >= LATE and self.steps)
        @rule(step=_SAFE_TOOLS.flatmap(_late_writes) | st.just(Erase()))
        def arrive_late(self, step: Step) -> None:
            self.do(step)

        @precondition(lambda self: level >= FAULTY)
        @rule(
            turn=st.sampled_from([Say(f"{UNSTORABLE} prompt"), Say(reply=f"{UNSTORABLE} reply"), Say(tools=("odd",))])
        )
        def say_the_unstorable(self, turn: Say) -> None:
            self.do(turn)

        @precondition(lambda self: level >= FAULTY)
        @rule(fault=_FAULTS, turn=_turns(level))
        def inject(self, fault: Any, turn: Say) -> None:
            self.faults.append(fault)
            self.do(Inject(fault), turn)

        @precondition(lambda self: level >= FAULTY)
        @rule(seconds=_SKEWS)
        def change_host(self, seconds: int) -> None:
            self.do(Restart(), Inject(ClockSkew(seconds)), Crash())  # no write of the old host meets the new clock

        @precondition(lambda self: self.faults)
        @rule()
        def heal(self) -> None:
            self.do(Heal(self.faults.pop(0)))

        def has_asked(self) -> bool:
            turns = [step for step in self.steps if isinstance(step, Say | Approve)]
            return any(isinstance(turn, Say) and "approve" in "".join(turn.tools) for turn in turns[-1:])

        def teardown(self) -> None:
            if self.scenario:
                drawn.append(replace(self.scenario, steps=self.steps))

    drawn: list[Scenario] = []
    settings = hypothesis.settings(
        max_examples=count,
        stateful_step_count=10,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    run_state_machine_as_test(hypothesis.seed(seed)(Sessions), settings=settings)
    return drawn


def _settings(level: int) -> st.SearchStrategy[Scenario]:
    unusual = {
        "summarize": _RARELY,
        "openai": _RARELY,
        "tagged": _RARELY,
        "subclass": st.sampled_from([None, None, None, *SUBCLASSES]),
        "preload": st.sampled_from([(), ("hi!", "yo!")]),
    }
    return st.builds(
        Scenario,
        st.sampled_from([(), (), (), (Remember("Likes tea."),)]) if level >= UNUSUAL else st.just(()),
        batch_size=st.sampled_from([1, 2, 3, 10, 100]),
        window=st.sampled_from([None, None, 7] if level == LATE else [None, 2, 4, 7]),  # a short one hides a loss
        count=st.sampled_from([True, False]),
        async_mode=_RARELY,
        seed=st.integers(0, 99),
        **(unusual if level >= UNUSUAL else {}),
        **({"clocks": st.lists(_SKEWS, max_size=3).map(tuple)} if level >= LATE else {}),
    )


def _turns(level: int) -> st.SearchStrategy[Say]:
    calls = ["lookup", "remember", "lookup+json", "approve", "lookup+approve"]
    unusual = {
        "reply": st.sampled_from([None, None, None, ""]),
        "agent": st.sampled_from(["default", "default", "default", "second"]),
        **dict.fromkeys(["thinks", "redact", "overflow"], _RARELY),
        "edit": st.none() | st.sampled_from(EDITS),
        "fails": st.sampled_from([False] * 7 + [True]),
    }
    rounds = st.lists(st.sampled_from(calls + (["long", "image"] if level >= UNUSUAL else [])), max_size=3)
    tools = _SAFE_TOOLS if level == LATE else rounds.map(tuple)  # no other writer is played beside an interrupt
    return st.builds(Say, tools=tools, **(unusual if level >= UNUSUAL else {}))


def _late_writes(tools: tuple[str, ...]) -> st.SearchStrategy[LateWrite]:
    """Draw any of a turn's writes: a prompt, a reply and a checkpoint, and up to as many for each round of tools."""
    return st.builds(LateWrite, st.integers(0, 2 + 3 * len(tools)), st.sampled_from([1, 3, 5]), st.just(tools))
