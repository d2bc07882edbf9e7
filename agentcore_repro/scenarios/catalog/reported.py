"""The bugs that were reported upstream."""

from dataclasses import replace

from ...fake import Errors, FixedLag, HeavyTailLag, Misses
from ..bugs import Bug
from ..differences import Kind
from ..steps import Approve, Call, Inject, Restart, Say, Stored, Turn
from .shorthand import ASKS, case, control, promise, requests

_ISSUES = "https://github.com/aws/bedrock-agentcore-sdk-python/issues"
_GAPS = (0, 10, 60, 150, 900, 3600, 7200)
_GAP = (150,)  # at which the reporter first saw it
_SIZES = (1, 2, 10, 100)

_ONE_TURN = Say("My lucky number is 73.")
_THREE_TURNS = [Say(), Say(), Say()]
_WITH_STATE = {"count": True, "window": 4, "gaps": _GAP, "symptom": (Kind.LOST, Kind.STATE, Kind.WINDOW)}
_BATCHED = {"batch_size": 10, "batch_sizes": _SIZES}
_EVERYWHERE = {"gaps": _GAPS, "batch_sizes": _SIZES}

# The lags are assumptions: nobody has measured the service's.
LOST_HISTORY = Bug(
    "lost-history",
    "A filtered read misses, and the history is dropped",
    {
        "no-lag": control("One turn, and no lag", [_ONE_TURN], gaps=_GAP, batch_sizes=_SIZES),
        "no-lag-long": control("Sixty turns, over a page of events, and no lag", [Stored(60)], gaps=_GAP),
        "one-turn": case(
            "One turn; a filtered read then misses the AGENT marker",
            [_ONE_TURN, Inject(Misses(on="agent"))],
            gaps=_GAP,
            batch_sizes=_SIZES,
        ),
        "fixed-lag": case("One turn; a marker shows after 300 s", [_ONE_TURN, Inject(FixedLag(300))], **_EVERYWHERE),
        "heavy-tail": case(
            "One turn; each marker lags log-normally, with a median of 60 s",
            [_ONE_TURN, Inject(HeavyTailLag(60))],
            by_chance=True,
            **_EVERYWHERE,
        ),
        "intermittent": case(
            "One turn; a quarter of filtered reads miss, at any gap",
            [_ONE_TURN, Inject(Misses(0.25))],
            by_chance=True,
            **_EVERYWHERE,
        ),
        "session-missed": case(
            "Three turns with state and a window; the SESSION marker is missed",
            [*_THREE_TURNS, Inject(Misses(on="session"))],
            **_WITH_STATE,
        ),
        "agent-missed": case(
            "Three turns with state and a window; the AGENT marker is missed",
            [*_THREE_TURNS, Inject(Misses(on="agent"))],
            **_WITH_STATE,
        ),
        "newest-missed": case(
            "Three turns with state and a window; only the newest marker is missed",
            [*_THREE_TURNS, Inject(Misses(on="newest"))],
            **_WITH_STATE,
        ),
        "interrupt": case(
            "A tool waits for approval; the AGENT marker is missed",
            [ASKS, Inject(Misses(on="agent")), Restart(), Approve()],
            gaps=_GAP,
        ),
        "long": case("Sixty turns; both markers are missed", [Stored(60), Inject(Misses())], gaps=_GAP),
        "state-far-back": case(
            "The state was last saved over a page of events ago; both markers are missed",
            [Stored(1), Say(tools=("remember",)), *[Say()] * 52, Inject(Misses())],
            window=200,
            gaps=_GAP,
        ),
    },
    symptom=(Kind.LOST,),
    link=f"{_ISSUES}/564",
)

STALE_STATE = Bug(
    "stale-state",
    "With batching, an older state is restored",
    {
        "no-state": control("Three requests that change no state", requests(3), batch_sizes=(1, 10)),
        "counter": case(
            "A value is written to the agent's state, and is gone in the next request",
            requests(3),
            count=True,
            **_BATCHED,
        ),
        "window": case("The sliding window stops limiting what the model is sent", requests(8), window=4, **_BATCHED),
        "interrupt": case("A pending interrupt cannot be resumed", [ASKS, Restart(), Approve()], **_BATCHED),
        "overflow": case(
            "Messages removed after a context overflow come back",
            [*requests(3), Say(overflow=True), Restart()],
            **_BATCHED,
        ),
    },
    symptom=(Kind.STATE, Kind.WINDOW, Kind.INTERRUPT),
)

_QUESTION, _ANSWER = Turn("user", "Is the pool open?", 0, 2), Turn("assistant", "Until nine tonight.", 3, 5)
_THANKS, _GOODBYE = Turn("user", "Book a lane for me.", 6, 8), Turn("assistant", "Lane four is yours.", 9, 11)
_CALL = Call((_QUESTION, _ANSWER, _THANKS, _GOODBYE))
_OVERTAKEN = Call((replace(_QUESTION, finishes=5.5), _ANSWER, _THANKS, _GOODBYE))
_CUT_OFF = Call((_QUESTION, _ANSWER, replace(_THANKS, finishes=None), _GOODBYE))
_THINKING = Call((_QUESTION, Turn("reasoning", "Check the hours.", 2.2, 2.8), _ANSWER))
_SILENT = Call((), ends_with="crash")

VOICE_TRANSCRIPTS = Bug(
    "voice-transcripts",
    "A voice call is not stored",
    {
        "async-state": control(
            "In async mode, the state is stored at the stop", [_SILENT], count=True, async_mode=True
        ),
        "in-order": case("A call of four turns, each finished before the next starts", [_CALL], batch_sizes=_SIZES),
        "reply-first": case(
            "The reply finishes before the caller's words are written down", [_OVERTAKEN], batch_sizes=_SIZES
        ),
        "unfinished": case("One turn never finishes, and must block nothing", [_CUT_OFF], batch_sizes=_SIZES),
        "close": case(
            "One turn never finishes, and close() comes while the call is up",
            [replace(_CUT_OFF, ends_with="close")],
            batch_sizes=_SIZES,
        ),
        "with-block": case(
            "One turn never finishes, and the manager's with block ends while the call is up",
            [replace(_CUT_OFF, ends_with="with")],
        ),
        "async": case("The reply finishes first, in async mode", [_OVERTAKEN], async_mode=True, batch_sizes=_SIZES),
        "reasoning": case("The model reasons between two turns; that may be stored or not", [_THINKING]),
        "state": promise(
            "In sync mode too, the state is stored at the stop", [_SILENT], count=True, symptom=(Kind.STATE,)
        ),
        "reasoning-kept": promise(
            "Reasoning is restored, but kept from long-term memory", [_THINKING], symptom=(Kind.REASONING,)
        ),
        "unclosed": promise(
            "A batch is stored when the call stops, without close()", [replace(_CALL, ends_with="crash")], batch_size=10
        ),
        "slow-write": promise(
            "Writes hang, and the audio does not wait for them",
            [replace(_CALL, slow_writes=True)],
            symptom=(Kind.LATE,),
        ),
        "failed-write": promise(
            "One write is refused, and the call goes on",
            [Inject(Errors(403, "CreateEvent", times=1, after=2)), _CALL],
            symptom=(Kind.RAISED,),
        ),
    },
    symptom=(Kind.LOST,),
    link=f"{_ISSUES}/716",
)

BUGS = (LOST_HISTORY, STALE_STATE, VOICE_TRANSCRIPTS)
