import os
import re
import shlex
import signal
import subprocess
import sys
import time
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
from uv import find_uv_bin

from agentcore_repro.cli import main
from agentcore_repro.report import notebooks
from agentcore_repro.sweep import read_results

CHECKOUT = Path(__file__).parents[2]
SHIPPED = sorted(path.stem for path in (CHECKOUT / "notebooks").glob("*.ipynb"))


def test_a_real_report_and_its_script(tmp_path):
    options = ["-p", "sdks", "1.24.0/1.58.0", "-p", "batch_sizes", "10"]
    assert main(["run", "stale-state", *options, "--out", str(tmp_path / "out")]) == 0
    files = {path.name.removeprefix("stale-state."): path for path in (tmp_path / "out").iterdir()}
    assert files.keys() == {"html", "csv", "md", "png", "repro.py"}
    page, comment, script = (files[suffix].read_text() for suffix in ("html", "md", "repro.py"))

    assert "1, 1, 1, then None" in page and "1, 3, 5, 7, 9, 11, 13, 15" in page and "CreateEvent" in page
    assert page.index("shows the fault") < page.index("<img") < page.index("<h2")
    assert not re.search(r'<script|@import|url\(|src="(?!data:)|<link(?![^>]*"data:)', page)
    for text in (page, comment):
        assert shlex.join(["agentcore-repro", "run", "stale-state", *options]) in text
        assert str(Path.home()) not in text and str(CHECKOUT) not in text
    assert re.search("Affected.*1.24.0/1.58.0.*Expected.*Actual.*<details>.*Python 3", comment, re.S)
    verdicts = read_results(files["csv"]).query("`class` == 'defect'").groupby("manager")["verdict"].agg(set).to_dict()
    assert verdicts == {"upstream": {"fail"}, "fixed": {"pass"}}

    header = "\n".join(line[2:] for line in script.splitlines()[1:3])
    assert tomllib.loads(header)["dependencies"] == ["bedrock-agentcore==1.24.0", "strands-agents==1.58.0"]
    uv = find_uv_bin()
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, CHECKOUT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    packed = {"agentcore_repro/report/page.html", *(f"agentcore_repro/notebooks/{name}.ipynb" for name in SHIPPED)}
    assert packed <= set(zipfile.ZipFile(wheel).namelist())
    # The newest SDK has the fix, so the script fails only if its pins hold.
    ran = subprocess.run([uv, "run", "--with", wheel, files["repro.py"]], capture_output=True, text=True, cwd=tmp_path)
    assert ran.returncode == 1 and "state is {}, expected {'model_calls': 1}" in ran.stderr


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
    add_notebook("first", "", note)
    add_notebook("second", "", note, "from agentcore_repro.errors import UsageError\nraise UsageError('no such')")
    assert main(["run"]) == 2
    first, second = Path("seen").read_text().splitlines()
    assert first == second
    assert sorted(os.listdir("reports")) == ["first.html", "first.md"]


def test_ctrl_c_ends_the_whole_run(add_notebook):
    add_notebook("a", "", "import os, time\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\ntime.sleep(60)")
    add_notebook("b", "", "1")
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
    *_, again_name, again = shlex.split(overview.command({name: value}))
    assert overview.take({again_name: again}) == {name: value}


def test_the_shipped_notebooks():
    assert notebooks.FOLDER == CHECKOUT / "notebooks"
    default = {notebook.name for notebook in notebooks.choose([])}
    assert {"overview", "cost", "lost-history"} <= default and not default & {"atlas", "scenario", "verify", "live"}
    for notebook in notebooks.choose(SHIPPED):
        cells = nbformat.read(notebook.path, 4).cells
        assert notebook.defaults and not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
