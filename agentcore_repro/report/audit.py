"""The audit report: one session's timeline, and what went wrong where."""

from dataclasses import asdict, fields
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ..audit import Audit, Finding, audit, read_file, read_service
from ..audit.log import Restore
from ..audit.sample import sample
from ..audit.upstream import upstream_version
from ..errors import UsageError
from ..manager.format.records import AGENT, SESSION, MessageRecord, Record, StateRecord
from . import plots, words
from .blocks import Findings, Plot, Table, code

SAMPLE = (
    "This is a generated sample: the installed upstream manager wrote it on the fake, and the filtered reads of one "
    "restore were made to miss. Set `file`, or `memory_id`, `actor_id` and `session_id`, to see a session of your own."
)
MEANINGS = {
    "false-session": "a restore did not find the session, and started it anew",
    "false-agent": "a restore did not find the agent, so a turn ran without history",
    "reset-state": "the saved state gave way to a blank or an older one",
    "batched-state": "of several states in one event, affected releases restore the oldest",
    "duplicate-message": "a message is stored twice",
    "misordered-message": "messages are not stored in the order in which they were said",
    "overlapping-turns": "two turns ran at once",
    "mixed-agents": "several agents share one history",
    "foreign-event": "another program wrote to the session",
    "unfinished-redaction": "redacted text is still stored",
    "wrong-restore": "upstream's manager would not restore all that is stored",
    "no-marker": "the session's start has expired, or is not in the dump",
    "no-transcript": "a voice agent is stored, but no word of its call",
}
SHOWN = 50  # findings; the CSV has all
LANES = {"SESSION marker": "D", "agent state": "s", "user message": "o", "assistant message": "^", "other": "P"}


def examine(file: str = "", memory_id: str = "", actor_id: str = "", session_id: str = "", region: str = "") -> Audit:
    """The session in a file or in a memory, or else the sample."""
    if memory_id and (file or not (actor_id and session_id)):
        raise UsageError("give either file, or memory_id, actor_id and session_id")
    if memory_id:
        found = list(read_service(memory_id, actor_id, session_id, region or None))
    else:
        found = read_file(file) if file else [sample()]
    sessions = [each for each in found if actor_id in ("", each.actor_id) and session_id in ("", each.session_id)]
    if len(sessions) != 1:
        names = [f"{each.session_id} of {each.actor_id}" for each in sessions or found]
        more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
        choices = f"set session_id and actor_id to one of {', '.join(names[:SHOWN])}{more}"
        raise UsageError(f"{len(sessions)} sessions match, and the report shows one; {choices}")
    result = audit(sessions[0])
    if result.unreadable:
        raise UsageError(result.unreadable)
    return result


def findings(result: Audit, is_sample: bool) -> Findings:
    session, table = result.session, rows(result)
    size = words.count(len(session.events), "event")
    lines = [f"**Session {code(session.session_id)} is {result.verdict}.** It has {size}."]
    for (level, kind), some in table.groupby(["level", "kind"], sort=False):
        first = some.iloc[0]
        more = f", and {len(some) - 1:,} more" * (len(some) > 1)
        lines.append(
            f"{str(level).capitalize()} at event {first['number']}{more}: {MEANINGS[str(kind)]} ({code(kind)})."
        )
    numbers = _numbers(result)
    for agent in result.agents:
        if good := agent.last_good_event_id:
            lines.append(f"The last good state of {code(agent.agent_id)} is in event {numbers[good]}, {code(good)}.")
    return Findings(lines, warning=SAMPLE if is_sample else "")


def rows(result: Audit) -> pd.DataFrame:
    """A row a finding. `number` counts events from the oldest."""
    table = pd.DataFrame(map(asdict, result.findings), columns=[field.name for field in fields(Finding)])
    return table.assign(
        level=[finding.level for finding in result.findings], number=table["event_id"].map(_numbers(result))
    )


def details(result: Audit) -> Table:
    times = {event["eventId"]: f"{event['eventTimestamp']:%F %T}" for event in result.session.events}
    lines = [
        {
            "Event": row["number"],
            "Time (UTC)": times[row["event_id"]],
            "Event id": row["event_id"],
            "Finding": f"✗ {row['kind']}" if row["level"] == "damage" else f"{row['level']}: {row['kind']}",
            "What happened": row["detail"],
        }
        for row in rows(result).head(SHOWN).to_dict("records")
    ]
    more = f" These are the first {SHOWN}; the CSV has all." * (len(result.findings) > SHOWN)
    return Table(pd.DataFrame(lines), f"{words.count(len(result.findings), 'finding')}.{more}")


def restores(result: Audit) -> Table:
    def cells(restore: Restore | None) -> dict[str, Any]:
        if restore is None:
            return {"Messages": f"not asked: {result.upstream_not_run}"}
        state, offset, is_interrupted = restore.saved
        return {
            "Messages": str(len(restore.messages)),
            "Window offset": str(offset),
            "State keys": words.listing(sorted(state)),
            "Interrupt": "pending" if is_interrupted else "none",
        }

    lines = [
        {"Agent": agent.agent_id, "Manager": name, **cells(restore)}
        for agent in result.agents
        for name, restore in ((f"upstream {upstream_version()}", agent.upstream), ("FixedSessionManager", agent.ours))
    ]
    return Table(pd.DataFrame(lines), "What each manager would restore now, if no filtered read misses.")


def timeline(result: Audit) -> Plot:
    """Each event in the lane of what it holds, above the window offset that each agent saved."""
    assert result.log
    numbers, events = _numbers(result), result.session.events[::-1]
    made, [[lanes], [offsets]] = plots.figure(4.2, 2, 1, sharex=True, height_ratios=[3, 2])
    marks = pd.DataFrame(
        [(numbers[record.event["eventId"]], _lane(record)) for record in result.log.records]
        + [(numbers[event["eventId"]], "other") for event in result.log.scan.foreign],
        columns=["number", "lane"],
    )
    used = [lane for lane in LANES if lane in set(marks["lane"])]
    for lane in used:
        at = marks.loc[marks["lane"] == lane, "number"]
        lanes.scatter(at, [used.index(lane)] * len(at), 28 if len(events) < 150 else 6, plots.BLUE, marker=LANES[lane])
    for agent in result.agents:
        if good := agent.last_good_event_id:
            ring = {"facecolors": "none", "edgecolors": "black", "label": "last good state"}
            lanes.scatter(numbers[good], used.index("agent state"), 240, **ring)
        saved = [
            (numbers[s.record.event["eventId"]], s.saved.offset) for s in result.log.agents.get(agent.agent_id, [])
        ]
        offsets.step(
            [at for at, _ in saved], [offset for _, offset in saved], where="post", marker=".", color=plots.BLUE
        )
    for is_damage, some in rows(result).groupby("is_damage"):
        colour, line, label = (plots.RED, "solid", "damage") if is_damage else (plots.GREY, "dotted", "warning")
        for axes in (lanes, offsets):
            across = axes.get_xaxis_transform()
            axes.vlines(some["number"].unique(), 0, 1, colour, line, label=label, transform=across, zorder=0)
    lanes.set_yticks(range(len(used)), used)
    lanes.set(ylim=(len(used) - 0.4, -0.6))
    ticks = sorted({round(1 + step * (len(events) - 1) / 3) for step in range(4)})
    offsets.set_xticks(
        ticks,
        [f"{at:,}\n{events[at - 1]['eventTimestamp']:%d %b}\n{events[at - 1]['eventTimestamp']:%T}" for at in ticks],
    )
    offsets.set(xlabel="Event, oldest first, and its time (UTC)", ylabel="Window offset")
    offsets.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    if lanes.get_legend_handles_labels()[0]:
        plots.legend(made)
    return Plot(
        made,
        "Event by event. The offset counts the messages that left the window; in a healthy session it never falls.",
    )


def _lane(record: Record) -> str:
    if isinstance(record, MessageRecord):
        return "user message" if record.stored.message["role"] == "user" else "assistant message"
    kind = record.kind if isinstance(record, StateRecord) else ""
    return {SESSION: "SESSION marker", AGENT: "agent state"}.get(kind, "other")


def _numbers(result: Audit) -> dict[str, int]:
    return {event["eventId"]: number for number, event in enumerate(reversed(result.session.events), 1)}
