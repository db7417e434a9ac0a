import gzip
import os
import subprocess

import pytest

from citewell.client.files import gather, may_hold_text, walk
from citewell.errors import Invalid


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def names(files):
    return sorted(file.name for file in files)


@pytest.fixture
def repository(tmp_path):
    make(tmp_path, "a.md", "a.log", "keep.log", "build/b.md", "docs/c.md", "docs/c.log", "docs/draft.md")
    make(tmp_path, "docs/deep/draft.md", "docs/deep/d.log", "docs/build", "docs/mine.md", "docs/中 文.md")
    subprocess.run(["git", "init", "-q", "--template="], cwd=tmp_path, check=True)
    make(tmp_path, ".git/info/exclude")
    (tmp_path / ".git/info/exclude").write_text("mine.md\n")
    (tmp_path / ".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\n!keep.log\r\nbuild/\r\n!build/b.md\r\n")
    (tmp_path / "docs/.gitignore").write_text("/draft.md\n!d.log\n")
    return tmp_path


@pytest.mark.parametrize("folder", [".", "docs", "docs/deep"])
def test_a_folder_gives_what_git_would_track(repository, folder):
    listed = subprocess.check_output(
        ["git", "ls-files", "-zo", "--exclude-standard"], cwd=repository / folder
    )
    expected = sorted(name for name in listed.decode().split("\0") if name and "gitignore" not in name)
    assert names(walk(repository / folder)) == expected


def test_what_is_named_outright_is_read_even_if_ignored(repository):
    assert names(gather([repository / "build", repository / "a.log"])) == ["a.log", "build/b.md"]


def test_hidden_files_links_and_pipes_are_left_out(tmp_path):
    make(tmp_path, "secret.md", "outside/x.md", "notes/a.md", "notes/.env", "notes/.hidden/b.md")
    notes = tmp_path / "notes"
    for name, target in {"s.md": "../secret.md", "out": "../outside", "e.md": ".env", "loop": "."}.items():
        (notes / name).symlink_to(target)
    os.mkfifo(notes / "pipe")
    assert names(walk(notes)) == ["a.md"]


def test_no_file_comes_twice_and_no_two_share_a_name(tmp_path):
    make(tmp_path, "2025/report.md", "2026/report.md", "notes/a.md")
    given = ["2025/report.md", "2026/report.md", "notes/a.md", "notes", "notes/../notes"]
    assert names(gather(tmp_path / name for name in given)) == [
        "2025/report.md",
        "2026/report.md",
        "notes/a.md",
    ]


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(Invalid, match=r"nothing\.md"):
        gather([tmp_path / "nothing.md"])


def test_a_folder_gives_only_what_could_be_a_source(tmp_path):
    text = "窑温 The kiln is hot.\n"
    binary = bytes(range(256))
    sources = {
        "README": text.encode(),
        "wide.txt": text.encode("utf-16"),
        "old.txt": text.encode("gbk"),
        "colours.log": b"\x1b[31mfailed\x1b[0m\n",
        "manual.txt.gz": gzip.compress(text.encode()),
        "download": b"%PDF-1.4" + binary,
        "broken.PDF": binary,
        "broken.xlsx": binary,
    }
    others = {
        "uv.lock": text.encode(),
        "package-lock.json": b"{}",
        "~$report.docx": binary,
        "backup.zip": b"PK\3\4" + binary,
        "backup.tar.gz": gzip.compress(text.encode()),
        "cut.gz": b"\x1f\x8b",
        "data.sqlite": binary,
        "program": b"\x7fELF" + binary,
        "blank.md": b"\r\n",
    }
    for name, data in (sources | others).items():
        (tmp_path / name).write_bytes(data)
    assert {file.path.name for file in gather([tmp_path], may_hold_text)} == sources.keys()
    assert names(gather([tmp_path / "backup.zip"], may_hold_text)) == ["backup.zip"]
