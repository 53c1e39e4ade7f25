"""Saved models."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import base, base_ratio, run_python, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

FIXTURES = Path(__file__).parent / "fixtures"


def answers(model, points):
    estimate = model.estimate(points)
    return np.array([estimate.value, estimate.standard_error, *estimate.confidence_interval()])


@pytest.fixture
def saved(tmp_path):
    lp.fit(*base(100)).save(tmp_path / "model.lpdr")
    return tmp_path / "model.lpdr"


def test_a_new_process_gives_identical_predictions(tmp_path):
    x, y = wave(3000, axes=2)
    choices = [
        {},
        {"start": "quadratic", "method": "blended"},
        {"degree": 2, "bandwidth": [0.3, 0.5], "kernel": "triangular", "trim": 1e-3},
        {"numerator_weights": 1 + x[:, 0], "denominator_weights": np.arange(3000) % 3},
    ]
    models = [lp.fit(x, y, **options) for options in choices]
    for number, model in enumerate(models):
        model.save(tmp_path / f"{number}.lpdr")
    code = """
        import pathlib, pickle, sys
        import lpdr_fast as lp

        folder, results = pathlib.Path(sys.argv[1]), []
        for path in sorted(folder.glob("*.lpdr")):
            model = lp.load(path)
            estimate = model.estimate([[0.1, 0.2], [0.9, 0.5]])
            fields = [estimate.value, estimate.standard_error, *estimate.confidence_interval()]
            results.append((fields, model.weights(), repr(model.summary())))
        (folder / "results").write_bytes(pickle.dumps(results))
    """
    run_python(code, tmp_path)
    results = pickle.loads((tmp_path / "results").read_bytes())
    for model, (fields, weights, summary) in zip(models, results, strict=True):
        assert_array_equal(fields, answers(model, [[0.1, 0.2], [0.9, 0.5]]))
        assert_array_equal(weights, model.weights())
        assert summary == repr(model.summary())


@pytest.mark.parametrize("names", [("größe", "array"), (3, 1), (("a", 1), ("a", 2))], ids=str)
@pytest.mark.parametrize("levels", [("ja", "nein"), (2, 7), (False, True)], ids=str)
def test_names_and_levels_survive(names, levels, tmp_path):
    x, y = (
        pd.DataFrame({names[0]: rows[:, 0], names[1]: pd.Categorical(levels * 100)})
        for rows in base(200)
    )
    model = lp.fit(x, y)
    model.save(tmp_path / "model")
    loaded = lp.load(tmp_path / "model")
    assert loaded.columns == names
    assert_array_equal(loaded.predict(y.iloc[:, ::-1]), model.weights())


def test_the_file_has_the_name_given_and_holds_no_pickle(saved):
    assert list(saved.parent.iterdir()) == [saved]
    with np.load(saved, allow_pickle=False) as archive:
        assert all(archive[name].dtype.kind in "fiub" for name in archive)


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    content = saved.read_bytes()
    saved.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=r"model\.lpdr.*truncated"):
        lp.load(saved)


def test_a_damaged_byte_is_refused_or_harmless(saved):
    content, expected, messages = saved.read_bytes(), lp.load(saved).weights(), []
    # The archive's own index is at the end.
    for place in *range(0, len(content), 211), *range(len(content) - 140, len(content)):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            model = lp.load(saved)
        except ValueError as error:
            messages.append(str(error))
        else:
            assert_array_equal(model.weights(), expected)
    assert messages
    assert all("damaged" in message for message in messages)


FOREIGN = {
    "text": lambda file: file.write(b"a,b\n1,2\n"),
    "pickle": lambda file: pickle.dump({"model": 1}, file),
    "array": lambda file: np.save(file, np.ones(3)),
    "archive": lambda file: np.savez(file, weights=np.ones(3)),
    "other model": lambda file: np.savez(file, model=np.ones(3)),
    "object model": lambda file: np.savez(file, model=np.array([{}])),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_refused(kind, tmp_path):
    with (tmp_path / "other").open("wb") as file:
        FOREIGN[kind](file)
    with pytest.raises(ValueError, match="not an lpdr_fast model"):
        lp.load(tmp_path / "other")


def test_a_newer_file_asks_for_an_upgrade(saved):
    with np.load(saved) as archive:
        entries = dict(archive)
    record = json.loads(entries["model"].tobytes()) | {"version": 99}
    entries["model"] = np.frombuffer(json.dumps(record).encode(), dtype=np.uint8)
    with saved.open("wb") as file:
        np.savez(file, **entries)
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        lp.load(saved)


def test_a_callable_start_cannot_be_saved_and_spoils_no_file(saved):
    content = saved.read_bytes()
    model = lp.fit(*base(100), start=base_ratio)
    with pytest.raises(ValueError, match="callable"):
        model.save(saved)
    assert saved.read_bytes() == content
    assert_array_equal(pickle.loads(pickle.dumps(model)).weights(), model.weights())


def test_missing_places_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        lp.load(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        lp.fit(*base(50)).save(tmp_path / "nowhere" / "model")


@pytest.mark.parametrize("name", ["version1_blended", "version1_given"])
def test_version_1_files_still_give_their_predictions(name):
    """One is blended, with a start and a category. The other has a bandwidth and row weights."""
    table = pd.read_csv(FIXTURES / f"{name}.csv")
    estimate = lp.load(FIXTURES / f"{name}.lpdr").estimate(table)
    assert_allclose(estimate.value, table["value"], rtol=1e-8)
    assert_allclose(estimate.standard_error, table["standard_error"], rtol=1e-6)
