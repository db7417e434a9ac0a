"""Turns the files and folders that a person names into documents to upload."""

import codecs
import gzip
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pathspec

from citewell.errors import Invalid

Rules = list[tuple[Path, pathspec.GitIgnoreSpec]]

_NO_SOURCE = re.compile(
    r"\.(avif|bmp|gif|heic|ico|jpe?g|png|psd|svg|tiff?|webp"
    r"|aac|avi|flac|m4a|mkv|mov|mp3|mp4|ogg|wav|webm"
    r"|class|dll|dylib|exe|o|otf|pyc|so|ttf|woff2?"
    r"|7z|bz2|rar|tar|tgz|xz|zip|zst|lock)$"
    # Package managers' lock files, and the ones that Office keeps beside an open document.
    r"|-lock\.(json|yaml)$|^~\$",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(r"\.(pdf|epub|rtf|od[pst]|(doc|dot|pp[st]|xl[st])[bmx]?)$", re.IGNORECASE)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_SAMPLE_BYTES = 4096


class File(NamedTuple):
    name: str
    path: Path


def _rules_in(folder: Path) -> Rules:
    files = [folder / ".git" / "info" / "exclude", folder / ".gitignore"]
    return [(folder, _read_rules(file)) for file in files if file.is_file()]


def _read_rules(file: Path) -> pathspec.GitIgnoreSpec:
    return pathspec.GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", errors="replace").splitlines())


def _ignored(path: Path, rules: Rules) -> bool:
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * path.is_dir()).include
        if verdict is not None:
            return verdict
    return False


def _inherited_rules(root: Path) -> Rules:
    """What the repository around a folder ignores. Naming an ignored folder asks for it all the same."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git" / "ignore"
    rules = [(top, _read_rules(personal))] if personal.is_file() else []
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules += [rule for folder in above for rule in _rules_in(folder)]
    return [] if root != top and _ignored(root, rules) else rules


def _entries(folder: Path, rules: Rules) -> Iterator[Path]:
    rules = rules + _rules_in(folder)
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.is_symlink() or _ignored(path, rules):
            continue
        if path.is_file():
            yield path
        elif path.is_dir():
            yield from _entries(path, rules)


def walk(folder: Path) -> list[File]:
    """A folder's files, named from the folder down, without hidden or git-ignored ones.

    Links are left out: one leads either to a file that is listed anyway, or to one that must not be.
    """
    root = folder.resolve()
    return [File(_name(path.relative_to(root)), path) for path in _entries(root, _inherited_rules(root))]


def _name(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="replace")


def may_hold_text(file: File) -> bool:
    """A folder's logo, archive or program is no source, so it should not make a report partial.

    A PDF or Office file is one whatever it holds, so that a scanned or broken one is reported.
    """
    name = file.path.name.removesuffix(".gz")
    if _NO_SOURCE.search(name) or not file.path.stat().st_size:
        return False
    if _DOCUMENT.search(name):
        return True
    try:
        with file.path.open("rb") if name == file.path.name else gzip.open(file.path) as opened:
            sample = opened.read(_SAMPLE_BYTES)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    if sample.startswith((b"%PDF", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    blank = len(sample) < _SAMPLE_BYTES and not sample.removeprefix(codecs.BOM_UTF8).strip()
    return not blank and len(_BINARY.findall(sample)) <= len(sample) // 100


def gather(paths: Iterable[Path], wanted: Callable[[File], bool] = lambda _: True) -> list[File]:
    """Files keep their names and folders their layout. No two files get one name, and none comes twice.

    `wanted` chooses among the files of folders. A file that is named outright is always taken.
    """
    found: dict[Path, str] = {}
    for path in paths:
        if path.is_dir():
            if not (inside := list(filter(wanted, walk(path)))):
                raise Invalid(f"{path} holds no files to read. Hidden and git-ignored ones do not count.")
            top = _name(Path(path.resolve().name))
            found |= {file.path: f"{top}/{file.name}" for file in inside}
        elif path.is_file():
            found.setdefault(path.resolve(), _name(Path(path.name)))
        else:
            raise Invalid(f"{path}: no such file or folder.")
    uses = Counter(found.values())
    alike = [path for path, name in found.items() if uses[name] > 1]
    if alike:
        common = os.path.commonpath(alike)
        found |= {path: _name(path.relative_to(common)) for path in alike}
    return [File(name, path) for path, name in found.items()]
