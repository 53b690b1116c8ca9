"""Writing one file never costs the user another."""

from pathlib import Path

import pytest

from ensembay.base.files import require_writable, whole_file
from ensembay.errors import InputError


@pytest.mark.parametrize("name", ["in.csv", "folder/../in.csv", "link/in.csv", "link.csv"])
def test_the_input_is_known_under_any_of_its_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "in.csv").touch()
    Path("folder").mkdir()
    Path("link").symlink_to(tmp_path)
    Path("link.csv").symlink_to(source)
    with pytest.raises(InputError, match="is the input"):
        require_writable(Path(name), source)


def test_only_our_own_leftovers_are_removed(tmp_path):
    theirs = {".download.partial", "notes.ensembay.partial", ".out.txt"}
    for name in (*theirs, ".out.txt.0123abcd.ensembay.partial"):
        (tmp_path / name).touch()
    with whole_file(tmp_path / "out.txt") as partial:
        partial.write_text("new")
    assert {path.name for path in tmp_path.iterdir()} == {*theirs, "out.txt"}
