"""Drafts take a file's place whole, with the right permissions, or leave no trace."""

import os
import stat

import pytest

from lpdr_fast.files import new_folder, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def umask():
    previous = os.umask(0o027)
    yield
    os.umask(previous)


@posix
@pytest.mark.parametrize(("drafting", "expected"), [(replacing, 0o640), (new_folder, 0o750)])
def test_a_new_output_is_drafted_beside_its_place_under_the_umask(
    tmp_path, umask, drafting, expected
):
    with drafting(tmp_path / ("o" * 255)) as draft:
        assert list(tmp_path.iterdir()) == [draft]
    [output] = tmp_path.iterdir()
    assert (output.name, mode(output)) == ("o" * 255, expected)


@posix
@pytest.mark.parametrize("kept", [0o600, 0o664, 0o400])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, umask, kept):
    (path := tmp_path / "out").write_text("old")
    path.chmod(kept)
    with replacing(path) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600
    assert (path.read_text(), mode(path)) == ("new", kept)


@posix
def test_a_private_folder_is_private_throughout(tmp_path, umask):
    (path := tmp_path / "out").mkdir(0o700)
    with new_folder(path) as draft:
        (draft / "part").write_text("new")
        assert mode(draft) == 0o700
    assert ((path / "part").read_text(), mode(path)) == ("new", 0o700)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_all_as_it_was(tmp_path, error):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(error), replacing(path) as draft, new_folder(tmp_path / "new") as folder:
        draft.write_text("half")
        (folder / "part").write_text("half")
        raise error
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_folder_that_has_been_filled_meanwhile_is_kept(tmp_path):
    (path := tmp_path / "out").mkdir()
    with pytest.raises(OSError), new_folder(path):
        (path / "theirs").touch()
    assert sorted(tmp_path.rglob("*")) == [path, path / "theirs"]
