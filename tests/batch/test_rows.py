"""No row is lost, added or misread, and what is left out is counted."""

import gzip
import json
import os
import uuid
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import as_json, echo_graph, invoke, refusal
from data_sets import of_text, read_csv, scored
from PIL import Image

import pbconv
from pbconv.analysis.survey import Survey
from pbconv.batch import tables
from pbconv.batch.feeds import DataSet
from pbconv.batch.intake import Intake
from pbconv.batch.sources import find_files
from pbconv.loading.opening import open_model

TEXT, WORDS = ((None,), "string"), ((None, None), "string")
NUMBER, PAIR = ((None,),), ((None, 2),)


def write(path, text="x\n1\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def data_set(model, data, batch=None):
    files = find_files([str(data)], Counter())
    return DataSet(files, Intake(Survey(open_model(model)), [], ["y"], files), batch)


@pytest.mark.parametrize(
    ("kind", "name", "text", "expected"),
    [
        (TEXT, "a.csv", 'x\na\n""\n\n" "\nb\n', ["a", "", " ", "b"]),
        (TEXT, "a.tsv", 'n\tx\n1\t"It starts\n2\tok\n3\tends"\n', ['"It starts', "ok", 'ends"']),
        (TEXT, "a.tsv", 'n\tx\n1\t"No" he said\n', ['"No" he said']),
        (TEXT, "a.tsv", 'n\tx\n1\t"a ""b""\nc"\n', ['a "b"\nc']),
        (TEXT, "a.csv", "x\n\nn,x\n1,a\n", ["a"]),
        (WORDS, "a.csv", 'x\n"[\'a\', ""b\'c""]"\n[sic] it\n', [["a", "b'c"], ["[sic] it"]]),
        (NUMBER, "a.csv", "x\nTrue\nFALSE\n", [1, 0]),
        (NUMBER, "a.csv", "x\n2\ntrue\n", [2, 1]),
        (NUMBER, "a.csv", "x;n\n1;a\n2,5;b\n1.234;c\n", [1, 2.5, 1234]),
        (PAIR, "a.csv", 'x\n"[True, False]"\n', [[1, 0]]),
        (PAIR, "a.csv", "Sales,by,month,and,shop\na,b\n1,2\n", [[1, 2]]),
        (PAIR, "a.csv", "Sales, by month\n\na;b\n1,5;2,5\n", [[1.5, 2.5]]),
        (PAIR, "a.csv", "x_0,x_1,\n1,2,\n3,4,check\n", [[1, 2], [3, 4]]),
        (PAIR, "a.csv", "Unnamed: 0,a,b\n7,1,2\n", [[1, 2]]),
        (PAIR, "a.csv", "0,1\n0.5,2\n", [[0.5, 2]]),
        (NUMBER, "a.json", '[{"x":1},{"x":2}]', [1, 2]),
        (NUMBER, "a.json", '\ufeff[\r\n {\r\n  "x": 1\r\n },\r\n {"x": 2}\r\n]\r\n', [1, 2]),
        (NUMBER, "a.json", '{\n "x": 1\n}\n{\n "x": 2\n}\n', [1, 2]),
    ],
)
def test_what_is_read(kind, name, text, expected, tmp_path):
    assert [row["y"] for row in of_text(echo_graph(tmp_path, *kind), text, name)] == expected


@pytest.mark.parametrize(
    ("kind", "name", "text", "message"),
    [
        (PAIR, "a.csv", "1.5,nan\n3,4\n", "no header"),
        (PAIR, "a.csv", "0,1\n1,0\n", "no header"),
        (PAIR, "a.csv", "True,NA\n3,4\n", "no header"),
        (PAIR, "a.csv", "1,2\nbad,row\n3,4\n", "no header"),
        (PAIR, "a.csv", "index,a\n7,1\n", "no column 'x'"),
        (NUMBER, "a.csv", "a,label\n1,x\n2,3\n", "no column 'x'"),
        (TEXT, "a.csv", "review\ngood\nx\nbad\n", "no column 'x'"),
        (TEXT, "a.txt", 'x\n"It starts\nends"\n', "a quote joins several lines"),
        (TEXT, "a.tsv", "n\tx\n" + "0\ta\n" * 1000 + '1\t"b\n2\tc"\n', "row 1002: a quote joins"),
        (NUMBER, "a.csv", "x;n\n" + "9;a\n" * 1000 + "1.234;b\n", "row 1002: .* or thousands"),
        (WORDS, "a.csv", "x\n['a' 'b']\n", "not a list with commas"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_in_doubt_is_refused(kind, name, text, message, tmp_path):
    with pytest.raises(pbconv.PbconvError, match=message):
        of_text(echo_graph(tmp_path, *kind), text, name)


def test_a_json_array_is_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BUFFER", 7)
    texts = ['a}, {"x": ]', "", "b" * 40]
    text = json.dumps([{"x": text} for text in texts], indent=2)
    assert [row["y"] for row in of_text(echo_graph(tmp_path, *TEXT), text, "a.json")] == texts


def test_the_first_file_gives_the_positions_of_columns(tmp_path):
    write(tmp_path / "d/1.csv", "a,b\n1,2\n")
    write(tmp_path / "d/2.csv", "B,A\n2,1\n")
    model = echo_graph(tmp_path, *PAIR)
    assert [row["y"] for row in scored(model, tmp_path / "d")] == [[1, 2]] * 2
    write(tmp_path / "d/3.csv", "a,c\n1,2\n")
    with pytest.raises(pbconv.PbconvError, match=r"3\.csv has no column 'b'"):
        scored(model, tmp_path / "d")


@pytest.mark.parametrize("index", ["__index_level_0__", "customer"])
def test_the_index_of_pandas_is_no_feature(index, tmp_path):
    metadata = {"pandas": json.dumps({"index_columns": [index, {"kind": "range"}]})}
    table = pa.table({"a": [1.0], "b": [2.0], index: [7]}, metadata=metadata)
    pq.write_table(table, data := tmp_path / "a.parquet")
    assert scored(echo_graph(tmp_path, *PAIR), data) == [{"y": [1, 2]}]
    with pytest.raises(pbconv.PbconvError, match="no column 'x'"):
        scored(echo_graph(tmp_path, (None, 3)), data)


def test_partition_columns(tmp_path):
    (folder := tmp_path / "d/x=2/city=S%C3%A3o Paulo").mkdir(parents=True)
    pq.write_table(pa.table({"other": [1, 1]}), folder / "part-0.parquet")
    write(tmp_path / "d/x=3/city=__HIVE_DEFAULT_PARTITION__/part-0.csv", "other\n1\n")
    rows = scored(echo_graph(tmp_path, *NUMBER), tmp_path / "d", keep=["city"])
    assert [(row["city"], row["y"]) for row in rows] == [*[("São Paulo", 2)] * 2, (None, 3)]


@pytest.mark.skipif(os.name != "posix", reason="makes links")
@pytest.mark.parametrize("source", ["d", "d/**/*.csv", "d/**"])
def test_a_folder_gives_each_row_once(source, tmp_path):
    write(tmp_path / "d/2026/a.csv", "Title\n\nx\n1\n\n")
    write(tmp_path / "elsewhere/b.csv", "x\n2\n")
    for name in ("_temporary/0/a.csv", ".old.csv", "c.heic", "notes.txt"):
        write(tmp_path / "d" / name)
    links = {"2026/up": "..", "2026/out": "../..", "0": "2026", "last.csv": "2026/a.csv"}
    for name, target in (links | {"y": "../elsewhere", "z": "../elsewhere"}).items():
        (tmp_path / "d" / name).symlink_to(target)
    args = ("run", echo_graph(tmp_path, *NUMBER), "--each", tmp_path / source)
    done = invoke(*args, "--save", out := tmp_path / "out.csv")
    assert [row["y"] for row in read_csv(out)] == ["1", "2"]
    assert "Left out: empty rows (1)" in done.stderr
    counts = list(as_json(*args, "--save", out)["left_out"].values())
    assert sum(counts) == (9 if source.endswith(".csv") else 12)


def test_an_unreadable_folder_is_an_error(tmp_path, monkeypatch):
    write(tmp_path / "d/locked/a.csv")
    scandir = os.scandir

    def denying(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", denying)
    with pytest.raises(pbconv.PbconvError, match="locked: Permission denied"):
        scored(echo_graph(tmp_path, *NUMBER), tmp_path / "d")


def test_images_of_any_name_and_place(tmp_path):
    (folder := tmp_path / "out_images").mkdir()
    Image.new("L", (2, 2)).save(folder / "a.jfif", "JPEG")
    assert len(scored(echo_graph(tmp_path, (None, 2, 2, 1)), folder)) == 1


def test_out_may_not_be_a_file_of_the_source(tmp_path):
    write(tmp_path / "d/jan.csv")
    out, model = write(tmp_path / "d/feb.csv"), echo_graph(tmp_path, *NUMBER)
    assert "would replace" in refusal("run", model, "--each", out.parent, "--save", out)
    with pytest.raises(pbconv.PbconvError, match="would replace"):
        pbconv.run_each(model, write(tmp_path / "a.csv"), out, labels=out)
    assert out.read_text() == "x\n1\n"


def test_kept_json_is_copied_as_it_is(tmp_path):
    kept = [{"a": 1}] * 1001 + [{"b": {"c": [1, "x"]}}, 2**70, "text", 1.5, None, [True]]
    text = "".join(json.dumps({"x": 1, "k": value}) + "\n" for value in kept)
    rows = of_text(echo_graph(tmp_path, *NUMBER), text, "a.jsonl", keep=["k"])
    assert [row["k"] for row in rows] == kept


def test_kept_parquet_columns_of_any_type(tmp_path):
    key, nanoseconds, at = uuid.UUID(int=5), 1704103200123456789, "2024-01-01 10:00:00.123456789"
    kept = {
        "at": pa.array([nanoseconds], pa.timestamp("ns")),
        "inner": pa.array([{"at": nanoseconds}], pa.struct({"at": pa.timestamp("ns")})),
        "key": pa.array([key.bytes], pa.uuid()),
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "price": pa.array([Decimal("1.50")]),
    }
    pq.write_table(pa.table({"x": [1.0], **kept}), data := tmp_path / "a.parquet")
    model = echo_graph(tmp_path, *NUMBER)
    expected = {"at": at, "inner": {"at": at}, "key": str(key), "map": {"a": 1}, "price": 1.5}
    assert scored(model, data, keep=[*kept]) == [expected | {"y": 1}]
    for suffix in ("csv", "parquet", "npz"):
        pbconv.run_each(model, data, tmp_path / f"out.{suffix}", keep=[*kept])
    (row,) = read_csv(tmp_path / "out.csv")
    assert (row["at"], row["key"], row["map"]) == (at, str(key), '{"a": 1}')
    assert pq.read_table(tmp_path / "out.parquet", columns=[*kept]) == pa.table(kept)
    with np.load(tmp_path / "out.npz") as arrays:
        assert (arrays["key"][0], arrays["map"][0]) == (str(key), '{"a": 1}')


@pytest.mark.parametrize(("name", "start"), [("a.csv", "x\n"), ("a.jsonl", ""), ("a.json", '[{"')])
def test_a_row_is_bounded(name, start, tmp_path):
    data, limits = gzip.compress(start.encode() + b"1" * 2**22, 1), pbconv.Limits(file_bytes=2**20)
    with pytest.raises(pbconv.PbconvError, match="more than 1,048,576 characters"):
        of_text(echo_graph(tmp_path, *NUMBER), data, f"{name}.gz", limits=limits)


def test_few_wide_rows_are_read_ahead(tmp_path):
    data = write(tmp_path / "a.jsonl", (json.dumps({"x": "a" * 2**18}) + "\n") * 64)
    first = next(data_set(echo_graph(tmp_path, *TEXT), data, batch=8).parts())
    assert (first.rows, first.progress < 0.3) == (8, True)


def test_parquet_is_opened_once_and_its_row_groups_share_batches(tmp_path):
    pq.write_table(pa.table({"x": range(100)}), data := tmp_path / "a.parquet", row_group_size=1)
    batches = list(data_set(echo_graph(tmp_path, *NUMBER), data, batch=64).feeds())
    assert [(rows, feeds["x"].tolist()) for rows, feeds in batches] == [
        (64, [*range(64)]),
        (36, [*range(64, 100)]),
    ]
