from itertools import count

from agentcore_repro.sweep.progress import progress_of


def test_a_log_gets_a_line_now_and_then(capsys, monkeypatch):
    monkeypatch.setattr("time.monotonic", count().__next__)  # a second a run
    with progress_of("sweep", 40) as count_one:
        for _ in range(40):
            count_one()
    assert capsys.readouterr().err == "sweep: 15 of 40 runs\nsweep: 30 of 40 runs\n"
