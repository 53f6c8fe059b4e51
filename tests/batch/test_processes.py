"""Models in other processes: pickled, and on a Dask cluster that runs on this machine."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import DIGITS, MODEL, invoke, refusal
from data_sets import of_text, read_lines, shop, write_csv
from distributed import Client, LocalCluster
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base.listening import Listener, listening
from pbconv.batch import dask

ROWS = [{"price": index, "count": 2, "code": f"{index:06}"} for index in range(3000)]
EXPECTED = [{"total": 2 * row["price"], "same": row["code"]} for row in ROWS]


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": "CRITICAL"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **local)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_worker_is_lost_midway(client, tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), data := tmp_path / "in.parquet", row_group_size=20)
    lost = []

    def progress(steps, label, length):
        for step in steps:
            if step == 300:  # The worker that made the model, if only one has it.
                (holders,) = (at for key, at in client.who_has().items() if "same" in key)
                lost.append(holders[0])
                client.run(os._exit, 1, workers=lost, on_error="ignore")
            yield step

    with listening(Listener(print, progress)):
        address = client.scheduler.address
        pbconv.run_each(shop(tmp_path), data, out := tmp_path / "out.jsonl", scheduler=address)
    assert lost[0] not in client.nthreads()
    assert read_lines(out) == EXPECTED


def test_a_bad_row_on_a_worker(client, tmp_path):
    data = write_csv(tmp_path / "in.csv", [*ROWS, {"price": "?", "count": 1, "code": ""}])
    out = tmp_path / "out.jsonl"
    args = ("--each", data, "--save", out, "--scheduler", client.scheduler.address)
    assert "row 3002: column price: '?' is not a number" in refusal("run", shop(tmp_path), *args)
    assert not out.exists()


def test_workers_of_another_version_are_refused(client, monkeypatch, tmp_path):
    monkeypatch.setattr(dask, "__version__", "0.0.0")
    with pytest.raises(pbconv.PbconvError, match="install the same version"):
        pbconv.run_each(
            MODEL, DIGITS / "digit.png", tmp_path / "o.csv", scheduler=client.scheduler.address
        )


@pytest.mark.parametrize("address", ["nonsense://x", "tcp://127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address(address, tmp_path):
    with pytest.raises(pbconv.PbconvError, match="is not an address like"):
        pbconv.run_each(MODEL, DIGITS / "digit.png", tmp_path / "o.csv", scheduler=address)


def test_local_workers(tmp_path):
    data, out = write_csv(tmp_path / "in.csv", ROWS), tmp_path / "out.jsonl"
    invoke("run", shop(tmp_path), "--each", data, "--save", out, "--workers", 1, "--batch", 100)
    assert read_lines(out) == EXPECTED


def test_local_workers_are_private_and_leave_no_trace(monkeypatch):
    def facts():
        import signal

        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, []) if os.name == "posix" else [2]
        return os.environ["OPENBLAS_NUM_THREADS"], signal.SIGINT in blocked

    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    before = dict(os.environ)
    with dask.connected(1, None, threads=3) as client:
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        assert client.security.require_encryption
        assert list(client.run(facts).values()) == [("3", True)]
    assert dict(os.environ) == before


def test_a_worker_finds_that_rows_depend_on_each_other(client, tmp_path):
    sketch = Sketch()
    sketch.add("Cumsum", sketch.feed("x", FLOAT, (None,)), 0, name="y")
    rows = of_text(sketch.write(tmp_path), "x\n1\n2\n", scheduler=client.scheduler.address)
    assert rows == [{"y": 1}, {"y": 2}]


def test_a_pickled_model_keeps_its_weights_and_its_limits():
    with np.load(DIGITS / "batch.npz") as arrays:
        feeds, expected = {"image": arrays["image"][:5]}, arrays["probabilities"][:5]
    model = pbconv.load(MODEL, limits=pbconv.Limits(tensor_bytes=10**5))
    model.run(feeds)  # Its plans must not get in the way.
    # As on Windows and macOS, the worker inherits nothing.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results = pool.submit(model.run, feeds).result()
        np.testing.assert_allclose(results["probabilities"], expected, atol=1e-5)
        with pytest.raises(pbconv.PbconvError, match="tensor_bytes"):
            pool.submit(model.run, {"image": np.zeros((1000, 8, 8, 1))}).result()
