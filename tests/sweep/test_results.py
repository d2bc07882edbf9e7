import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_repro.errors import UsageError
from agentcore_repro.sweep import read_results, write_results
from agentcore_repro.sweep.results import to_frame

# A file as the first release wrote it. Every later release must open it.
STORED = (
    "scenario,case,agentcore,strands,manager,batch_size,gap_seconds,seed,restored,unfiltered,expected,"
    "verdict,detail,facts,crossed\r\n"
    'stale-state,counter,1.20,1.10,upstream,10,0.5,0,6,,6,fail,\'=1+1 é,"{""counter"": [1, null]}",False\r\n'
)

texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")) | st.sampled_from(
    ["=cmd|x", "'quoted", "-1", "@a", "\t=1", "NA", "None", "nan", "1.10", "007", "True", ""]
)
counts = st.none() | st.integers(0, 10**9)
rows = st.fixed_dictionaries(
    {
        **dict.fromkeys(["scenario", "case", "agentcore", "strands", "manager", "verdict", "detail"], texts),
        **{"class": texts, "kinds": texts, "symptom": st.booleans()},
        **dict.fromkeys(["restored", "unfiltered", "expected"], counts),
        "batch_size": st.integers(1, 100),
        "gap_seconds": st.floats(0, 1e9),
        "seed": st.integers(-(2**63), 2**63 - 1),
        "facts": st.dictionaries(texts, st.lists(counts | texts, max_size=3), max_size=2),
    }
)


@settings(max_examples=40)
@given(st.lists(rows, max_size=3))
def test_a_file_reads_back_exactly_and_holds_no_formula(tmp_path, rows):
    path, results = tmp_path / "results.csv", to_frame(rows)
    write_results(results, path)
    pd.testing.assert_frame_equal(read_results(path), results, check_exact=True)
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(row["detail"].startswith(("=", "+", "-", "@", "\t", "\r")) for row in csv.DictReader(file))


@pytest.mark.parametrize("text", [STORED, "\ufeff" + STORED.replace("False", "FALSE"), STORED.replace("\r", "")])
def test_a_stored_file_opens_also_after_a_spreadsheet_saved_it(tmp_path, text):
    (tmp_path / "results.csv").write_bytes(text.encode())
    [row] = read_results(tmp_path / "results.csv").to_dict("records")
    assert (row["agentcore"], row["strands"], row["detail"]) == ("1.20", "1.10", "=1+1 é")
    assert (row["restored"], row["unfiltered"], row["crossed"]) == (6, None, False)
    assert (row["class"], row["kinds"], row["symptom"]) == ("", "", True)
    assert row["facts"] == {"counter": [1, None]}


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n", STORED[:-50], STORED[:-8], STORED.replace(",10,", ",ten,")])
def test_another_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "other.csv").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=r"cannot read .*other\.csv"):
        read_results(tmp_path / "other.csv")
