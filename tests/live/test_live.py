"""Live runs against the fake on loopback. Nothing here has been run on AWS."""

import csv
import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_repro import FakeMemory
from agentcore_repro.cli import main
from agentcore_repro.fake import Errors, FixedLag, LostReplies, RateLimits, store
from agentcore_repro.fake.loopback import on_loopback
from agentcore_repro.live import Plan, behaviours, run
from agentcore_repro.live.cases import live_trials
from agentcore_repro.live.lease import Lease, SharedSession
from agentcore_repro.live.probe import wilson
from agentcore_repro.live.stage import LiveStage
from agentcore_repro.sweep import read_results, write_results

SMALL = ["lost-history", "--batch-size", "1", "--gap", "0", "--probes", "0", "--rate", "500"]


@pytest.fixture
def fake():
    with on_loopback(FakeMemory()) as fake:
        yield fake


@pytest.fixture
def no_behaviours(monkeypatch):
    monkeypatch.setattr(run, "BEHAVIOURS", {})


def seed_a_bystander(fake):
    where = {"memoryId": fake.memory_id, "actorId": "customer", "sessionId": "theirs"}
    fake.boto_session().client("bedrock-agentcore").create_event(**where, eventTimestamp=1, payload=[{"blob": "x"}])
    fake.requests.clear()
    return fake.events()


def test_a_whole_run(fake, tmp_path, capsys, monkeypatch):
    # Within the quotas, writing and deleting more than a page of events takes seconds.
    monkeypatch.setattr(run, "BEHAVIOURS", [name for name in behaviours.BEHAVIOURS if "20 events" not in name])
    before = seed_a_bystander(fake)
    fake.inject(RateLimits())
    options = ["--gap", "0", "--gap", "1", "--batch-size", "10", "--probes", "3", "--rate", "500"]
    out = tmp_path / "live.csv"
    assert (
        main(
            [
                "live",
                "lost-history",
                "other-writers/plain-text",
                "--memory-id",
                fake.memory_id,
                *options,
                "--out",
                str(out),
            ]
        )
        == 0
    )
    text = capsys.readouterr().out

    announced, actor = re.match(r"This run makes about ([\d,]+) .*new actor (\S+),", text, re.S).groups()
    assert int(announced.replace(",", "")) == pytest.approx(len(fake.requests), rel=0.02)
    assert 429 not in {request.status for request in fake.requests}
    writes = [request for request in fake.requests if request.operation != "ListEvents"]
    assert {request.params["actorId"] for request in writes} == {actor}
    assert {r.params.get("extractionMode") for r in writes if r.operation == "CreateEvent"} == {"SKIP"}
    assert fake.events() == before

    total = len(run.BEHAVIOURS)
    assert f"agrees with the fake on {total} of {total} behaviours" in text
    rows = read_results(out)
    assert rows[["scenario", "gap_seconds", "manager", "verdict"]].values.tolist() == [
        *(["lost-history", gap, name, "pass"] for gap in (0, 1) for name in ("upstream", "fixed")),
        ["other-writers", 0, "upstream", "fail"],
        ["other-writers", 0, "fixed", "pass"],
    ]
    write_results(rows, tmp_path / "sweep.csv")
    assert out.read_bytes() == (tmp_path / "sweep.csv").read_bytes()
    probed = list(csv.DictReader((tmp_path / "live.probe.csv").read_text().splitlines()))
    assert [(row["misses"], row["reads"]) for row in probed] == [("0", "3")] * 6
    assert all(float(row["measured_seconds"]) >= float(row["gap_seconds"]) for row in probed)


def test_lag_shows_in_the_probe_and_gaps_overlap(fake, no_behaviours, monkeypatch):
    all_waiting, wait = threading.Barrier(20 + 1, lambda: fake.clock.advance(900), timeout=60), LiveStage.wait

    def wait_together(stage, seconds):
        wait(stage, min(seconds, 0.001))
        if seconds > 0:
            all_waiting.wait()

    monkeypatch.setattr(LiveStage, "wait", wait_together)
    fake.inject(FixedLag(600), LostReplies(times=3))
    plan = Plan(fake.memory_id, None, "lost-history", "fixed", gaps=[0, 900], batch_sizes=10, probes=20, rate=500)
    results = plan.run()
    assert [(row["gap_seconds"], row["read"], row["misses"], row["reads"]) for row in results.miss_rates] == [
        (gap, read, 20 if gap == 0 and read != "unfiltered" else 0, 20)
        for gap in (0, 900)
        for read in ("session filter", "agent filter", "unfiltered")
    ]
    assert [row["verdict"] for row in results.rows] == ["pass", "pass"] and fake.events() == []

    from agentcore_repro.report import live as report

    shown = report.Run(plan, results, is_practice=True)
    assert "missed a stored event 40 times in 80" in report.findings(shown)._repr_markdown_()
    assert report.miss_plot(shown).png


def test_lag_shows_in_the_scenario(fake, no_behaviours):
    fake.inject(FixedLag(600))
    [row] = Plan(fake.memory_id, None, "lost-history", "upstream", 0, 10, probes=0, rate=500).run().rows
    assert (row["verdict"], row["on_fake"], row["restored"], row["unfiltered"]) == ("fail", "pass", 0, 2)


def test_a_service_that_differs_from_the_fake_is_listed(fake, monkeypatch, capsys):
    chosen = {name: each for name, each in behaviours.BEHAVIOURS.items() if re.search("blob|ANDed|Items", name)}
    monkeypatch.setattr(run, "BEHAVIOURS", chosen)
    plan = Plan(fake.memory_id, None, "text/cjk", "fixed", probes=0, rate=500)
    monkeypatch.setattr(store, "as_stored", lambda item: item)  # after the rehearsal, so only the service changes
    fake.inject(FixedLag(60))
    assert [row["verdict"] for row in plan.run().behaviours] == [
        "inconclusive" if "ANDed" in name else "disagrees" if "blob" in name else "agrees" for name in chosen
    ]


def test_a_signal_stops_the_run_but_not_its_clean_up(fake, tmp_path):
    signals = itertools.cycle([signal.SIGINT, signal.SIGTERM])
    before = seed_a_bystander(fake)
    (out := tmp_path / "live.csv").write_text("an earlier run")
    script = (
        "import sys; sys.modules.update(pandas=None, matplotlib=None, uv=None, filelock=None, tqdm=None);"
        "from agentcore_repro.cli import main; from agentcore_repro.live import run; run.BEHAVIOURS = {};"
        "sys.exit(main())"
    )
    command = ["live", *SMALL, "--gap", "3600", "--probes", "2", "--memory-id", fake.memory_id, "--out", out]
    with subprocess.Popen([sys.executable, "-c", script, *command], stdout=subprocess.PIPE, text=True) as process:
        (watchdog := threading.Timer(90, process.kill)).start()
        try:
            while len(fake.events()) < 12 and process.poll() is None:
                time.sleep(0.02)
            while len(fake.events()) > 2 and process.poll() is None:  # an impatient user
                process.send_signal(next(signals))
                time.sleep(0.05)
            text = process.communicate(timeout=30)[0]
        finally:
            watchdog.cancel()
            process.kill()
    assert process.returncode == 130 and "Stopped after" in text
    assert fake.events() == before and out.read_text() == "an earlier run"


def refusal(capsys, *arguments):
    assert main(["live", *SMALL, "--manager", "fixed", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("action", ["ListEvents", "DeleteEvent", "CreateEvent"])
def test_a_denied_action_is_named_and_nothing_is_written(fake, capsys, no_behaviours, action):
    fake.inject(Errors(403, action))
    assert f"need bedrock-agentcore:{action}" in refusal(capsys, "--memory-id", fake.memory_id)
    assert 201 not in {request.status for request in fake.requests}


def test_what_cannot_be_deleted_is_named(fake, capsys, no_behaviours):
    fake.inject(Errors(403, "DeleteEvent", after=1))
    line = refusal(capsys, "--memory-id", fake.memory_id)
    assert f"about {len(fake.events())} events stay under actor {fake.events()[0]['actorId']}" in line


def test_a_failing_service_is_not_held_against_a_manager(fake, no_behaviours):
    fake.inject(Errors(402, "CreateEvent", times=1, after=2))
    [row] = Plan(fake.memory_id, None, "lost-history", "upstream", 0, 1, probes=0, rate=500).run().rows
    assert row["verdict"] == "error" and "status 402" in row["detail"]


def test_a_memory_of_another_region(fake, capsys, no_behaviours):
    line = refusal(capsys, "--memory-id", "Elsewhere-0123456789", "--region", "eu-west-1")
    assert "no memory Elsewhere-0123456789 in eu-west-1" in line


def test_a_region_without_the_service(fake, capsys, no_behaviours, monkeypatch):
    monkeypatch.setattr("agentcore_repro.manager.service.clients.ATTEMPTS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "cannot reach AgentCore in xx-west-9" in refusal(
            capsys, "--memory-id", fake.memory_id, "--region", "xx-west-9"
        )


@pytest.mark.parametrize(
    "unset, arguments, cause",
    [
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], [], "no AWS credentials"),
        (["AWS_DEFAULT_REGION"], [], "give --region"),
        ([], ["--memory-id", ""], "needs --memory-id"),
        ([], ["--gap", "-1"], "a gap cannot"),
        ([], ["--rate", "nan"], "the rate cannot"),
        ([], ["--probes", "-1"], "number of probes"),
        ([], ["--manager", "nowhere:Manager"], "cannot import"),
        ([], ["expiry"], "cannot run live; choose from lost-history"),
    ],
)
def test_what_is_missing_is_named_before_any_request(fake, capsys, unset, arguments, cause):
    for name in unset:
        del os.environ[name]
    assert cause in refusal(capsys, "--memory-id", fake.memory_id, *arguments)
    assert fake.requests == []


def test_a_broken_rehearsal_sends_nothing(fake, capsys, monkeypatch):
    monkeypatch.setattr("agentcore_repro.scenarios.playing.play", None)
    assert "rehearsal of lost-history broke" in refusal(capsys, "--memory-id", fake.memory_id)
    assert fake.requests == []


def test_a_dry_run_makes_no_request(fake, capsys, no_behaviours):
    assert main(["live", *SMALL, "--memory-id", fake.memory_id, "--dry-run"]) == 0
    assert "This run makes about" in capsys.readouterr().out and fake.requests == []


def test_sweep_hands_over(fake, tmp_path, capsys, no_behaviours, monkeypatch):
    monkeypatch.setattr("agentcore_repro.cli.live.PROBES", 0)
    monkeypatch.setattr("agentcore_repro.cli.live.RATE", 500)
    command = ["sweep", "text/cjk", "--memory-id", fake.memory_id, "--region", "us-east-1", "--manager", "fixed"]
    assert main([*command, "--sdk", "1.24.0"]) == 2 and fake.requests == []
    assert main([*command, "--out", str(tmp_path / "rows.csv")]) == 0
    assert list(read_results(tmp_path / "rows.csv")["verdict"]) == ["pass"] and fake.requests


def test_no_client_can_write_outside_the_fresh_actor(fake):
    before = seed_a_bystander(fake)
    stage = LiveStage(Lease(SharedSession(), fake.memory_id, "fresh", 500))
    with pytest.raises(PermissionError):
        stage.boto_session().client("bedrock-agentcore").delete_event(
            memoryId=fake.memory_id, actorId="customer", sessionId="theirs", eventId=before[0]["eventId"]
        )
    assert fake.requests == []


def test_the_rate_holds_for_the_whole_run(fake):
    lease = Lease(SharedSession(), fake.memory_id, "fresh", 20)
    start = time.monotonic()
    for _ in range(5):
        LiveStage(lease).events()
    assert time.monotonic() - start >= 4 / 20


def test_only_cases_without_faults_or_huge_messages_run():
    chosen = {(trial.bug, trial.case) for trial in live_trials()}
    assert {("lost-history", "no-lag"), ("stale-state", "window"), ("voice-transcripts", "async")} <= chosen
    assert not {case for _, case in chosen} & {"fixed-lag", "slow-write", "attachment", "over-10-mb", "crash"}


def test_wilson_against_known_values():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@given(st.integers(0, 1000), st.integers(0, 1000))
def test_the_interval_holds_the_rate(misses, hits):
    low, high = wilson(misses, misses + hits)
    assert 0 <= low < high <= 1 and low * (misses + hits) - 1e-9 <= misses <= high * (misses + hits) + 1e-9
