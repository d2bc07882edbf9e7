import os
import re
import shlex
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from uv import find_uv_bin

from agentcore_repro.cli import main
from agentcore_repro.report import notebooks
from agentcore_repro.sweep import environment, read_results

CHECKOUT = Path(__file__).parents[2]
SHIPPED = sorted(path.stem for path in (CHECKOUT / "notebooks").glob("*.ipynb"))


@pytest.mark.index
def test_a_bugs_report_stands_alone(tmp_path, capsys):
    options = ["-p", "sdks", "1.24.1/1.58.1", "-p", "managers", "upstream,fixed", "-p", "gaps", "0"]
    options += ["-p", "batch_sizes", "10", "-p", "seed", "0", "-p", "quick", "False"]
    assert main(["run", "stale-state", *options, "--out", str(tmp_path / "out")]) == 0
    assert re.search("SDK's manager +8/8/4 +fail.*small fix +4/8/4 +pass.*Page: ", capsys.readouterr().out, re.S)
    files = {path.name.removeprefix("stale-state."): path for path in (tmp_path / "out").iterdir()}
    assert files.keys() == {"html", "csv", "md", "png", "repro.py"}
    page, comment, script = (files[suffix].read_text() for suffix in ("html", "md", "repro.py"))

    for text in (page, comment):
        assert re.search("What breaks.*Which releases.*of those tried.*The cause.*smallest fix.*How to see", text, re.S)
        assert "cures 4 of the 4 cases" in text and "breaks none of" in text and "NewestStateSessionManager" in text
        assert "make reproduce" in text and " kB, where the SDK takes " in text
        assert text.count("<summary>stale-state.repro.py") == 1
        assert str(Path.home()) not in text and str(CHECKOUT) not in text and "redaction" not in text
    assert script in comment and shlex.join(["agentcore-repro", "run", "stale-state", *options]) in comment
    assert page.index("What breaks") < page.index("<h2") < page.index("<img") and "reads [1, 1, 1]" in page
    assert not re.search(r'<script|@import|url\(|src="(?!data:)|href="(?!data:|https://)|&lt;details', page)

    line = int(re.search(r"session_manager.py:(\d+)", comment)[1])
    [source] = environment("1.24.1/1.58.1").parents[1].glob("**/integrations/strands/session_manager.py")
    assert "agent_data = " in source.read_text().splitlines()[line - 1]
    counts = read_results(files["csv"]).query("used_in == 'counts'")
    assert dict(zip(counts["manager"], counts["restored"], strict=True)) == {"upstream": 8, "fixed": 4}


@pytest.mark.index
def test_the_wheel_has_the_notebooks_and_runs_a_rows_script(tmp_path):
    assert main(["run", "scenario", "-p", "sdks", "1.24.0/1.58.0", "-p", "batch_sizes", "10", f"--out={tmp_path}"]) == 0
    script, uv = tmp_path / "scenario.repro.py", find_uv_bin()
    assert "--with ./path/" in script.read_text() and "scenario.repro.py" in (tmp_path / "scenario.html").read_text()
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, CHECKOUT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    beside = (f"agentcore_repro/notebooks/{path.name}" for path in (CHECKOUT / "notebooks").glob("[a-z]*.*"))
    assert {"agentcore_repro/report/page.html", *beside} <= set(zipfile.ZipFile(wheel).namelist())
    # The newest SDK has the fix, so the script fails only if its pins hold.
    ran = subprocess.run([uv, "run", "--with", wheel, script], capture_output=True, text=True, cwd=tmp_path)
    assert ran.returncode == 1 and "state is {}, expected {'model_calls': 1}" in ran.stderr


def test_tags_arrange_a_page(add_notebook):
    def tagged(new_cell, source, tag):
        return new_cell(source, metadata={"tags": [tag]})

    cells = [tagged(new_code_cell, f"print('{tag}' + '-output')", tag) for tag in ("show", "hide", "top")]
    add_notebook("a", "", tagged(new_markdown_cell, "## More\n\nInside.", "fold"), *cells, new_markdown_cell("## End"))
    assert main(["run"]) == 0
    page = Path("reports/a.html").read_text()
    assert re.search("top-output.*<summary>More.*Inside.*print.*show-output.*</details>.*End", page, re.S)
    assert "hide" not in page and page.count("print<") == 1


def test_the_rerun_command_has_saved_parameters_and_a_default_run_resets_private_ones(add_notebook):
    add_notebook("a", "file = 'private.json'\nsize = 7", "print('read', file or 'the sample')", preset={"file": ""})
    for name, text in [("Untitled", nbformat.writes(new_notebook())), ("Untitled1", "")]:
        Path(f"notebooks/{name}.ipynb").write_text(text)
        assert main(["run", name]) == 2
    assert main(["run"]) == 0
    assert "read the sample" in Path("reports/a.html").read_text()
    assert "run a -p size 7\n" in Path("reports/a.md").read_text()
    assert main(["run", "a"]) == 0
    assert "run a -p file private.json -p size 7\n" in Path("reports/a.md").read_text()


def test_a_failed_notebook_is_kept_and_spares_the_earlier_report(add_notebook, capsys):
    add_notebook("shaky", "fails = False", "from pathlib import Path\nassert not fails, Path.home() / 'x'")
    add_notebook("sound", "word = 'a'", "print(word)")
    add_notebook("rare", "", "1 / 0", default=False)
    out = Path("reports")
    out.mkdir()
    for name in ("shaky.html", "shaky.csv", "sound.repro.py", "sound.failed.ipynb", "rare.html"):
        (out / name).write_text("earlier")

    assert main(["run", "-p", "fails", "true", "-p", "word", "<script>$HOME {x}"]) == 1

    assert "shaky.failed.ipynb" in capsys.readouterr().err
    earlier = {path.name for path in out.iterdir() if path.read_text() == "earlier"}
    assert earlier == {"shaky.html", "shaky.csv", "rare.html"}
    assert {path.name for path in out.iterdir()} - earlier == {"shaky.failed.ipynb", "sound.html", "sound.md"}
    assert nbformat.read(out / "shaky.failed.ipynb", 4).cells[-1].outputs[0].evalue == "~/x"
    page = (out / "sound.html").read_text()
    assert "&lt;script&gt;$HOME {x}" in page and "<script" not in page


def test_the_notebooks_of_a_run_share_a_journal(add_notebook):
    note = "import os\nprint(os.environ['AGENTCORE_REPRO_JOURNAL'], file=open('seen', 'a'), flush=True)"
    add_notebook("first", "", note, first=True)
    add_notebook("second", "", note, "from agentcore_repro.errors import UsageError\nraise UsageError('no such')")
    assert main(["run"]) == 2
    first, second = Path("seen").read_text().splitlines()
    assert first == second
    assert sorted(os.listdir("reports")) == ["first.html", "first.md"]


def test_ctrl_c_ends_the_whole_run(add_notebook):
    add_notebook("a", "", "import os, time\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\ntime.sleep(60)")
    add_notebook("b", "", "import time\ntime.sleep(60)")
    script = (
        "import pathlib, sys; from agentcore_repro import cli; from agentcore_repro.report import notebooks\n"
        "notebooks.FOLDER = pathlib.Path('notebooks'); sys.exit(cli.main(['run']))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (Path("pid").exists() and Path("pid").read_text().endswith("\n")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Traceback" not in errors
    assert os.listdir("reports") == []
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stale"], "unknown notebook 'stale'; choose from atlas, "),
        (["stale-state", "-p", "sdk", "1.24.0"], "unknown parameter 'sdk'; choose from sdks, managers, "),
        (["-p", "gaps", "0,soon"], "gaps takes a number, not 'soon'"),
        (["-p", "managers", ""], "managers needs at least one value"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, message, tmp_path, capsys):
    assert main(["run", *arguments, "--out", str(tmp_path / "out")]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("sdks", "1.20", ["1.20"]),
        ("sdks", '["1.24.0/1.58.0", "latest"]', ["1.24.0/1.58.0", "latest"]),
        ("gaps", "[0, 1.5]", [0, 1.5]),
        ("batch_sizes", "10,2,10", [10, 2]),
        ("scenarios", "clocks, text", ["clocks", "text"]),
        ("seed", "-3", -3),
    ],
)
def test_a_parameter_takes_its_defaults_type_and_survives_the_rerun_command(name, text, value):
    [overview] = notebooks.choose(["overview"])
    assert overview.take({name: text, "lengths": "5"}) == {name: value}
    again = shlex.split(overview.command({name: value}))
    assert overview.take({name: again[again.index(name) + 1]}) == {name: value}


def test_the_shipped_notebooks():
    assert notebooks.FOLDER == CHECKOUT / "notebooks"
    default = {notebook.name for notebook in notebooks.choose([])}
    assert {"overview", "cost", "lost-history"} <= default and not default & {"atlas", "scenario", "verify", "live"}
    for notebook in notebooks.choose(SHIPPED):
        cells = nbformat.read(notebook.path, 4).cells
        assert notebook.defaults and not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_the_readme_gives_the_releases_that_the_reports_found():
    table = re.findall(r"^\| .* \| (.*) \| (.*) \| .*\((reports/.*\.md)\)", (CHECKOUT / "README.md").read_text(), re.M)
    assert len(table) == 3
    for releases, status, report in table:
        verdict = "**Not fixed**" if status == "Open" else f"**{status.replace('in ', 'in bedrock-agentcore ')}.**"
        assert f"It shows on {releases}. {verdict}" in (CHECKOUT / report).read_text()
        assert releases in (CHECKOUT / "reports/overview.html").read_text()
        assert releases in (CHECKOUT / "reports/atlas.html").read_text()
