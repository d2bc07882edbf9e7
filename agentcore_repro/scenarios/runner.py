"""One trial as the outcome in a row of results. Runs inside an SDK's environment, which may be broken."""

from dataclasses import asdict

from . import managers
from .bugs import CaseClass
from .classes import NoSuchClass, one_line
from .differences import PROMISED, Holdings, describe
from .managers import Unsupported
from .rows import Row
from .stage import Stage
from .trials import Trial

_SHOWN = 3  # differences in a row's detail


def run_trial(trial: Trial, manager: str, whole: bool = False, stage: Stage | None = None) -> Row:
    """A crash of the harness is `error`: never a pass, and never held against the manager.

    The `whole` outcome also has every difference, request and stored event, and what the agent and its twin held.
    """
    try:
        manager_class = managers.load(manager)
    except NoSuchClass:
        raise
    except Exception as error:
        return {"verdict": "incompatible", "detail": one_line(error.__cause__ or error)}
    try:
        from .playing import play

        outcome = play(trial.scenario, manager_class, stage)
    except Unsupported as reason:
        return {"verdict": "unsupported", "detail": str(reason)}
    except Exception as error:
        return {"verdict": "error", "detail": one_line(error)}
    found = [each for each in outcome.found if each.kind not in PROMISED or each.kind in trial.symptom]
    kinds, more = sorted({each.kind for each in found}), len(found[_SHOWN:])
    row: Row = {
        "verdict": "fail" if found else "pass",
        "kinds": " ".join(kinds),
        "symptom": trial.case_class != CaseClass.CONTROL and any(kind in trial.symptom for kind in kinds),
        "detail": "; ".join(map(str, found[:_SHOWN])) + (f"; and {more} more" if more else ""),
        "restored": outcome.restored,
        "unfiltered": outcome.unfiltered,
        "expected": outcome.expected,
        "facts": {**outcome.facts, "requests": outcome.request_counts},
    }
    if whole:
        row |= {"differences": list(map(asdict, found)), "trace": outcome.trace, "events": outcome.events}
        row |= {"holdings": list(map(_in_words, outcome.holdings or ())), "held_at": outcome.held_at}
    return row


def _in_words(held: Holdings) -> Row:
    messages = list(map(describe, held.messages))
    return {"messages": messages, "state": held.state, "removed": held.removed, "interrupts": len(held.interrupts)}
