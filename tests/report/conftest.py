import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from agentcore_repro.report import notebooks


@pytest.fixture
def add_notebook(tmp_path, monkeypatch):
    """Replaces the shipped notebooks with a test's own, and works in a fresh folder."""
    folder = tmp_path / "notebooks"
    folder.mkdir()
    monkeypatch.setattr(notebooks, "FOLDER", folder)
    monkeypatch.chdir(tmp_path)

    def add(name, parameters, *cells, default=True, **settings):
        notebook = new_notebook(
            cells=[
                new_markdown_cell(f"# About {name}"),
                new_code_cell(parameters, metadata={"tags": ["parameters"]}),
                *(new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells),
            ],
            metadata={
                "kernelspec": {"name": "python3", "display_name": "Python", "language": "python"},
                "agentcore_repro": {"default": default, **settings},
            },
        )
        nbformat.write(notebook, folder / f"{name}.ipynb")

    return add
