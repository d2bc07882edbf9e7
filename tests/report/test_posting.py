"""A report is safe to post: others' text stays text, and nothing private is in it."""

from html import unescape
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from nbconvert.filters import markdown2html_mistune

from agentcore_repro.report import Findings, Table, code, handover, notebooks, pages, publish
from agentcore_repro.report.privacy import scrub

KEY = "AKIA" + "X" * 16


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (f"in {Path.home()}/sdk", "in ~/sdk"),
        ("file:///home/ada/sdk and C:\\Users\\ada\\sdk", "file://~/sdk and ~\\sdk"),
        ("arn:aws:iam::123456789012:role/x", "arn:aws:iam::REDACTED:role/x"),
        (f"key {KEY}", "key REDACTED"),
        ("git+https://ada:token@example.com/sdk@main", "git+https://example.com/sdk@main"),
        ("https://example.com/a.whl?X-Amz-Signature=abc&n=1", "https://example.com/a.whl?X-Amz-Signature=REDACTED&n=1"),
        ("it is a-secret-of-some-length", "it is REDACTED"),
    ],
)
def test_private_text_is_removed(text, clean, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-secret-of-some-length")
    assert scrub(text) == clean


@pytest.mark.parametrize(
    "text", ["testing", "0.123456789012", "seed=123456789012", "1700000000000", "https://example.com/home/page"]
)
def test_other_text_is_kept(text):
    assert scrub(text) == text


@given(st.text(st.sampled_from("`<>*_$[]()!&@#\\ \nab")).filter(str.strip))
@example("`</code><img src=x>`")
def test_code_stays_text_in_markdown(text):
    rendered = markdown2html_mistune(f"- It is {code(text)}.")
    inner = rendered.partition("<code>")[2].rpartition("</code>")[0]
    assert "<" not in inner and unescape(inner) == " ".join(text.split())


def test_a_table_keeps_text_as_text():
    html = Table(pd.DataFrame({"<i>": ["<b>"]}), "<u>")._repr_html_()
    assert all(f"&lt;{tag}&gt;" in html and f"<{tag}>" not in html for tag in "ibu")


def test_what_is_published_is_clean_and_fits_a_comment(tmp_path, monkeypatch):
    monkeypatch.setenv(handover.DRAFT, str(tmp_path))
    private = f"{Path.home()}/sdk {KEY}"
    findings = Findings([code(private)] * 10_000, warning="Tell security first.")
    publish(findings, pd.DataFrame({"detail": [private, "=1+1"], "bytes": [123456789012, 1]}))
    [notebook] = notebooks.choose(["verify"])
    comment = pages.comment(notebook, handover.Summary.read(tmp_path), notebook.command({"target": private}))
    assert len(comment) < 65_536 and comment.endswith("</details>\n") and "Tell security first." in comment
    assert KEY not in comment and "-p target '~/sdk REDACTED'" in comment
    assert (tmp_path / "csv").read_text().splitlines()[1:] == ["~/sdk REDACTED,123456789012", "'=1+1,1"]
