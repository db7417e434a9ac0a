import pytest

from citewell_cli.stack import programs


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    """A machine with Postgres 16 and an old Redis. Lists what would be downloaded."""
    folder = tmp_path / "bin"
    folder.mkdir()
    versions = {
        "postgres": "postgres (PostgreSQL) 16.4",
        "initdb": "",
        "redis-server": "Redis server v=6.2.1",
    }
    for name, version in versions.items():
        (folder / name).write_text(f"#!/bin/sh\necho '{version}'\n")
        (folder / name).chmod(0o755)
    asked = []
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(programs, "_POSTGRES_FOLDERS", [])
    monkeypatch.setattr(programs, "_download", lambda _, package: asked.append(package))
    return asked


def test_installed_programs_serve_only_where_they_fit(downloads, tmp_path):
    assert programs.postgres(tmp_path) == programs.postgres(tmp_path, 16) == tmp_path / "bin"
    assert downloads == []
    programs.postgres(tmp_path, 15)
    programs.redis(tmp_path)
    assert downloads == ["postgresql 15.*", "valkey-server"]


def test_a_download_is_kept_until_its_folder_moves(downloads, tmp_path):
    prefix = tmp_path / "old" / "programs" / "valkey"
    prefix.mkdir(parents=True)
    (prefix / "installed-at").write_text(str(prefix))
    programs.redis(tmp_path / "old")
    assert downloads == []
    programs.redis((tmp_path / "old").rename(tmp_path / "new"))
    assert downloads == ["valkey-server"]
