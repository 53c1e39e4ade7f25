"""An edited file is refused, or else is a model that the kernels can run."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import wave

import lpdr_fast as lp
from lpdr_fast.storage.archive import read_record, write_record

OLD = Path(__file__).parent / "version1"
STRANGERS = [None, -1, 0, 3, 11, 10**12, 1e-300, 1e300, np.nan, np.inf, "x", [], {}, True]


def tables():
    return [
        pd.DataFrame(rows, columns=["a", "b"]).assign(kind=[*"pqr"] * 200)
        for rows in wave(600, axes=2)
    ]


@pytest.fixture
def path(tmp_path):
    lp.fit(*tables()).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def record_of(path):
    with path.open("rb") as file:
        return read_record(file)


@pytest.mark.parametrize(
    "edit",
    [
        lambda a: a[..., 1:],
        lambda a: a * np.nan if a.dtype.kind == "f" else a + 10**8,
        lambda a: np.where(a == 0, 1, 0).astype(a.dtype),
    ],
)
def test_any_edit_is_refused_on_loading(edit, path):
    with np.load(path) as archive:
        entries = dict(archive)
    for name in (name for name, array in entries.items() if array.itemsize > 1 and array.size):
        np.savez(path, **entries | {name: edit(entries[name])})
        with pytest.raises(ValueError, match="changed since it was saved"):
            lp.load(path)


def test_a_compressed_entry_is_not_inflated(path):
    np.savez_compressed(path, model=np.zeros(10**6, np.uint8))
    with pytest.raises(ValueError, match="compressed"):
        lp.load(path)


def test_a_header_cannot_ask_for_memory(path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.npy", content.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        lp.load(path)


def places(record):
    for key, value in record.items() if isinstance(record, dict) else enumerate(record):
        if key not in ("format", "version"):
            yield record, key
            if isinstance(value, dict | list):
                yield from places(value)


def mutated(value, rng):
    if not isinstance(value, np.ndarray) or rng.random() < 0.1 or not value.size:
        return STRANGERS[rng.integers(len(STRANGERS))]
    if rng.random() < 0.3:
        edits = value[1:], value[..., 1:], value[..., :0], value.T, value[None], value.astype("f4")
        return edits[rng.integers(len(edits))]
    wild = [0, 1, 5, 10**6] + [-1] * (value.dtype.kind != "u")
    wild += [np.nan, np.inf, -np.inf, 1e-300, 1e150, 1e308] * (value.dtype.kind == "f")
    value, number = value.copy(), wild[rng.integers(len(wild))]
    value.flat[rng.integers(value.size) if rng.random() < 0.7 else slice(None)] = number
    return value


SOURCES = {
    "blended": {"start": "quadratic", "method": "blended"},
    "exact": {"start": "linear", "method": "exact"},
    "given": {"degree": 1, "bandwidth": 0.4},
    "level_axis": None,
    "linear": None,
    "given_start": None,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", SOURCES)
def test_mutations_behind_a_valid_digest_are_refused_or_run(source, tmp_path, seed=0, count=120):
    original, path, points = OLD / f"{source}.lpdr", tmp_path / "edited", tables()[0][:9]
    if options := SOURCES[source]:
        lp.fit(*tables(), **options).save(original := tmp_path / "model", rows=source != "blended")
    rng, refused = np.random.default_rng(seed), 0
    for _ in range(count):
        found = list(places(record := record_of(original)))
        chances = np.array([1 + 3 * isinstance(own[key], np.ndarray) for own, key in found])
        holder, key = found[rng.choice(len(found), p=chances / chances.sum())]
        holder[key] = mutated(holder[key], rng)
        write_record(record, path)
        try:
            model = lp.load(path)
        except ValueError:
            refused += 1
            continue
        rows = points.iloc[:, : len(model.bandwidth)].to_numpy()
        assert model.predict(rows).shape == (9,)
        assert len(model.estimate(rows).to_frame()) == 9
    assert count / 3 < refused < count
