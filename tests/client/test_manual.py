import re

from tests.support import ROOT


def test_the_examples_run(stack, world, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CITEWELL_URL", stack.url)
    monkeypatch.setenv("CITEWELL_API_KEY", stack.key)
    names = {"__name__": __name__}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(example, names)
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("job.ended", "Varnholm lighthouse completed", "invalid words"))
    assert "nine hours" in names["report"].markdown
    assert all(report.claims for report in names["reports"])
    assert (tmp_path / "places.xlsx").read_bytes().startswith(b"PK")
