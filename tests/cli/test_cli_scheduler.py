"""`--scheduler` gives what the command gives without it."""

import signal
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

from lpdr_fast.cli.scheduler import dask_client

FIT = "--degree 1 --bandwidth 2"
GROUPS = "both.parquet --group arm --numerator new --columns a,site"


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


@pytest.fixture
def both(samples, tmp_path, monkeypatch):
    """Writes both.parquet in four parts, of which the last has no numerator rows."""
    monkeypatch.setattr("lpdr_fast.cli.tables.parquet.PART_ROWS", 150)
    frame = pd.read_csv(tmp_path / "both.csv")
    frame = frame.assign(site=np.where(frame.b > 0, "n", "s"), w=1 + frame.index % 3, id="007")
    frame.loc[[203, 460], "a"], frame.loc[7, "arm"] = np.nan, None
    frame.to_parquet(tmp_path / "both.parquet", row_group_size=70)
    return frame


@pytest.mark.parametrize(
    ("options", "output"),
    [
        (f"{FIT} --denominator-weights w", "out.parquet"),
        (f"{FIT} --method blended --columns a,b", "out"),
    ],
)
def test_weights(lpdr, both, scheduler, options, output):
    line = f"weights {GROUPS} {options} --drop-missing --cap 2 --normalize"
    assert lpdr(f"{line} -o local.parquet").status == 0
    run = lpdr(f"{line} {scheduler} -o {output}")
    assert run.status == 0, run.err
    assert "dropped 2 rows" in run.err
    assert "1 row with no group" in run.err
    table = pd.read_parquet(output)
    pd.testing.assert_frame_equal(table[both.columns], both)
    pd.testing.assert_frame_equal(table, pd.read_parquet("local.parquet"), rtol=1e-8)
    assert not list(Path().glob(".lpdr-*"))


def test_parts_come_back_whole(lpdr, samples, scheduler):
    x, y = samples
    y = y.assign(
        wait=pd.Timedelta("5s"),
        at=pd.Timestamp("2024-05-01", tz="Asia/Tokyo").as_unit("us"),
        size=pd.Categorical(["S", "L"] * 150, ["S", "L"], ordered=True),
        file_row_number=1,
    ).set_axis(pd.Index(np.arange(300) ** 2, name="customer"))
    parts = y.assign(b=0), y.assign(late="here")
    x.to_parquet("x.parquet")
    Path("y/_temporary").mkdir(parents=True)
    for name, part in zip(("0", "1", "_temporary/0"), (*parts, y), strict=True):
        part.to_parquet(f"y/{name}.parquet")
    for output in "out", "out.parquet":
        run = lpdr(f"weights x.parquet y --columns a,b {FIT} {scheduler} -o {output}")
        assert run.status == 0, run.err
        table = pd.read_parquet(output).drop(columns="weight")
        pd.testing.assert_frame_equal(table, pd.concat(parts))


def test_columns_as_they_come(lpdr, messy, scheduler, monkeypatch):
    monkeypatch.setattr("lpdr_fast.cli.tables.parquet.PART_ROWS", 1000)
    messy.to_parquet("messy.parquet", row_group_size=1000)
    line = "weights messy.parquet --group arm --numerator 1 --quiet"
    local = lpdr(f"{line} -o local.parquet")
    assert (local.status, local.out, local.warnings) == (0, "", ["id"])
    assert lpdr(f"{line} {scheduler} -o out") == local
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("local.parquet"))


def test_divergence_from_a_partitioned_folder(lpdr, both, scheduler):
    both.dropna().to_parquet("folder", partition_cols=["arm"], index=False)
    line = f"divergence folder --group arm --numerator new --columns a,b {FIT}"
    pd.testing.assert_frame_equal(lpdr(f"{line} {scheduler}").table, lpdr(line).table, rtol=1e-8)


def test_clusters_reach_the_workers(lpdr, both, scheduler):
    both.assign(home=both.index // 4).to_parquet("both.parquet", row_group_size=70)
    line = f"divergence {GROUPS} --columns b {FIT}"
    ours, local = (lpdr(f"{line} --clusters home {where}").table for where in (scheduler, ""))
    pd.testing.assert_frame_equal(ours, local, rtol=1e-8)
    assert ours.standard_error[0] != pytest.approx(lpdr(line).table.standard_error[0])


def test_bad_cells_are_named_as_they_are_locally(lpdr, both, scheduler):
    line = f"weights {GROUPS} {FIT} {scheduler} -o out"
    lpdr(line).refused("'a'", "row 204 ", "--drop-missing")
    assert not Path("out").exists()


def test_a_streamed_fit_is_saved(lpdr, both, scheduler):
    lpdr(f"weights {GROUPS} {scheduler} -o out.parquet --save-model m.npz")
    streamed = pd.read_parquet("out.parquet").weight
    np.testing.assert_allclose(lpdr(f"weights {GROUPS} --model m.npz").table.weight, streamed)


def test_what_cannot_stream_is_refused(lpdr, both, scheduler):
    lpdr(f"divergence x.csv y.csv {scheduler}").refused("Parquet")
    lpdr(f"divergence {GROUPS} {scheduler} --save-model m.npz --save-rows").refused("saved model")
    lpdr(f"divergence {GROUPS} {scheduler} --clusters id").refused("one cluster")
    lpdr(f"weights {GROUPS} {scheduler}").refused("--output")
    lpdr(f"weights {GROUPS} {scheduler} -o .").refused("new or empty folder")


def test_study(lpdr, scheduler):
    line = f"study --sizes 100 --replicates 4 {FIT}"
    assert lpdr(f"{line} {scheduler}").table.equals(lpdr(f"{line} --workers 1").table)


def test_a_local_cluster_listens_on_loopback_only_and_leaves_ctrl_c_to_the_command():
    def listening():
        processes = psutil.Process(), *psutil.Process().children(recursive=True)
        sockets = (socket for process in processes for socket in process.net_connections())
        return {socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN}

    before = listening()
    with dask_client(Namespace(scheduler="local", workers=1, quiet=True)) as client:
        assert list(client.run(signal.getsignal, signal.SIGINT).values()) == [signal.SIG_IGN]
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() == before
