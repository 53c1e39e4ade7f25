"""Tests that models are saved and loaded exactly, and that damaged files are refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import base, base_ratio, run_python, wave
from numpy.testing import assert_array_equal, assert_equal

import lpdr_fast as lp
from lpdr_fast.storage.archive import read_record, write_record


def people(rows, shift, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(40, 10, rows)
    return pd.DataFrame(
        {
            "age": age + 4 * shift * np.sin(age / 4),
            "pay": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(shift / 2, 1, rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.normal(0, 99, rows), "D"),
            "shop": rng.zipf(1.5 + shift, rows).astype(str),
            "who": [f"patient-{seed}-{i}" for i in range(rows)],
            "wing": 3.0,
        }
    )


def answers(model, points):
    estimate = model.estimate(points)
    found = [getattr(estimate, name) for name in ("value", "standard_error", "raw", "status")]
    found += [estimate.n_numerator, estimate.n_denominator, *estimate.confidence_interval()]
    found += estimate.confidence_interval(simultaneous=True)
    slopes = model.derivatives(points, min(model.degree + 1, 2))
    reports = vars(model.summary()), model.explain(), repr(model)
    return [*found, model.predict(points), slopes.value, slopes.covariance, *reports]


def reloaded(model, folder, **options):
    model.save(folder / "model.lpdr", **options)
    return lp.load(folder / "model.lpdr")


def entries_of(path):
    with np.load(path) as archive:
        return dict(archive)


@pytest.fixture
def saved(tmp_path):
    lp.fit(*base(100)).save(tmp_path / "model.lpdr", rows=True)
    return tmp_path / "model.lpdr"


AUTOMATIC = {
    "start alone": lambda: lp.fit(*base(300)),
    "local": lambda: lp.fit(*wave(3000, axes=2), start=None),
    "blended": lambda: lp.fit(*wave(3000, axes=2), start="quadratic", method="blended"),
    "weighted": lambda: lp.fit(*wave(3000), denominator_weights=np.resize([2, 0, -0.5, 3], 3000)),
    "clusters": lambda: lp.fit(*wave(3000), denominator_clusters=np.arange(3000) // 3),
    "table": lambda: lp.fit(people(3000, 1, 1), people(3000, 0, 2)),
}


@pytest.mark.parametrize("case", AUTOMATIC)
def test_a_model_without_rows_answers_the_same(case, tmp_path):
    model = AUTOMATIC[case]()
    points = 1.3 * model.denominator.columns[:, :30].T - 0.1
    points = people(30, 2, 3) if case == "table" else points
    expected, loaded = answers(model, points), reloaded(model, tmp_path)
    assert_equal(answers(loaded, points), expected)
    assert_equal(answers(reloaded(pickle.loads(pickle.dumps(loaded)), tmp_path), points), expected)
    whole = reloaded(model, tmp_path, rows=True)
    assert_equal(answers(whole, points), expected)
    assert_array_equal(whole.weights(normalize=True), model.weights(normalize=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.weights(),
        lambda model: model.summary(cap=2),
        lambda model: model.summary(calibrate=True),
        lambda model: model.weights(cap_quantile=0.9),
        lambda model: model.mean(np.ones(100)),
        lambda model: model.divergence(),
        lambda model: model.save("never", rows=True),
    ],
)
def test_a_call_that_needs_rows_says_so(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"saved without them.*rows=True"):
        call(reloaded(lp.fit(*base(100)), tmp_path))


def test_a_divergence_survives_with_the_rows(tmp_path):
    model = lp.fit(*base(200), numerator_clusters=np.arange(200) // 2)
    assert reloaded(model, tmp_path, rows=True).divergence() == model.divergence()


@pytest.mark.parametrize(
    "options", [{"bandwidth": 1}, {"bandwidth": 1, "method": "blended"}, {"method": "exact"}]
)
def test_an_exact_fit_is_saved_only_with_its_rows(options, tmp_path):
    x, y = base(200)
    model = lp.fit(x, y, **options)
    with pytest.raises(ValueError, match="rows=True"):
        model.save(tmp_path / "model.lpdr")
    with pytest.raises(ValueError, match="rows must be True or False"):
        model.save(tmp_path / "model.lpdr", rows="no")
    assert not list(tmp_path.iterdir())
    assert_equal(answers(reloaded(model, tmp_path, rows=True), x[:9]), answers(model, x[:9]))


@pytest.mark.parametrize("options", [{}, {"start": None}, {"start": None, "counts": True}], ids=str)
def test_a_saved_model_gives_no_rows_away(options, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 3000, 2))
    x = x * [0.7, 1] + 0.3 * np.sin(2 * x[:, ::-1])
    fits = reloaded(lp.fit(x, y, **options), tmp_path).fitted.ratio
    stored = np.concatenate([a.ravel() for a in entries_of(tmp_path / "model.lpdr").values()])
    assert np.isin(np.vstack([x, y]), stored).mean() < 0.005
    assert not np.isin([y.min(0), y.max(0)], stored).any()
    if options:
        assert fits.local.cells.sums[:, 0].sum(0).min() >= 4


@pytest.mark.parametrize("counts", ["auto", True])
def test_identifiers_are_not_saved(counts, tmp_path):
    """With weights on samples of one length, pooling has to wait until `counts` is known."""
    weights = {f"{side}_weights": np.arange(500) % 3 for side in ("numerator", "denominator")}
    lp.fit(people(500, 1, 1), people(500, 0, 2), counts=counts, **weights).save(tmp_path / "model")
    assert b"patient" not in (tmp_path / "model").read_bytes()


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
        model.save(tmp_path / f"{number}.lpdr", rows=True)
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
        own = model.estimate([[0.1, 0.2], [0.9, 0.5]])
        assert_array_equal(fields, [own.value, own.standard_error, *own.confidence_interval()])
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
    with saved.open("rb") as file:
        write_record(read_record(file) | {"version": 99}, saved)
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
