"""`run --each` on rows."""

import gzip
import io
import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import DIGITS, MODEL, as_json, echo_graph, invoke, refusal
from data_sets import (
    EXPECTED,
    ROWS,
    of_text,
    parsing_shop,
    read_csv,
    read_lines,
    record_bytes,
    scored,
    shop,
    write_csv,
)
from sketches import FLOAT, INT, STRING, Sketch

import pbconv
from pbconv.base.listening import Listener, listening
from pbconv.batch import delimited
from pbconv.batch.numerals import read_number

HEADER = "id,price,count,code\n"


def write_rows(path):
    suffix = path.name.removesuffix(".gz").rpartition(".")[2]
    if suffix in ("csv", "tsv"):
        write_csv(path, delimiter="," if suffix == "csv" else "\t")
    elif suffix == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path, row_group_size=2)
    elif suffix == "npz":
        np.savez_compressed(path, **{name: [row[name] for row in ROWS] for name in ROWS[0]})
    else:
        path.write_bytes(record_bytes())
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


@pytest.mark.parametrize("make", [shop, parsing_shop])
@pytest.mark.parametrize(
    "name",
    [
        *("a.csv", "a.tsv", "a.jsonl", "a.parquet", "a.npz", "a.tfrecord"),
        *("a.csv.gz", "a.jsonl.gz", "a.parquet.gz", "a.tfrecord.gz", "train-00000-of-00001"),
    ],
)
def test_every_source_gives_the_same(make, name, tmp_path):
    assert scored(make(tmp_path), write_rows(tmp_path / name), keep=["id"]) == EXPECTED


def test_every_output(tmp_path):
    model, data = shop(tmp_path), write_csv(tmp_path / "in.csv")
    for suffix in ("csv", "parquet", "npz"):
        invoke("run", model, "--each", data, "--keep", "id", "--save", tmp_path / f"out.{suffix}")
    rows = read_csv(tmp_path / "out.csv")
    assert [row | {"total": float(row["total"])} for row in rows] == EXPECTED
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == EXPECTED
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["id"].tolist() == ["a", "b", "c"]
        assert arrays["total"].dtype == np.float32
        assert arrays["total"].tolist() == [[row["total"]] for row in EXPECTED]
        assert arrays["same"].tolist() == [[row["code"].encode()] for row in ROWS]


@pytest.mark.parametrize("batch", [None, 1, 2])
def test_a_folder_is_read_in_natural_order_and_names_its_files(batch, tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_rows(folder / "part10.parquet")
    write_csv(folder / "part9.csv", ROWS[::-1])
    (folder / "README.txt").write_text("notes")
    out = folder / "out.jsonl"
    pbconv.run_each(shop(tmp_path, batch), folder, out, keep="id")
    rows = read_lines(out)
    files = [row.pop("file") for row in rows]
    assert files == [str(folder / "part9.csv")] * 3 + [str(folder / "part10.parquet")] * 3
    assert rows == EXPECTED[::-1] + EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffID;Price;COUNT;Code\r\na;1234,5;2;007\r\n",
        "id\tprice\tcount\tcode\na\t1234.5\t2.0\t007",
        'Sales, by "count"\n\n,,,\nid,price,count,code\n\n,,,\na,"1,234.50",2,007\n\n',
        "sep=;\nid;price;count;code\na;1.234,5;+2;007\n",
        "id, price, count, code\na, 1234.5, 2, 007\n",
        ",id,price ,count,code,,\r0,a, 1.2345E+03 ,2,007,,\r",
        "id|price|count|code\na|1\u00a0234,5|2|007\n".encode("utf-16"),
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    assert of_text(shop(tmp_path), text, keep=["id"]) == [{"id": "a", "total": 2469, "same": "007"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,cost,count,code\na,1,2,x\n", "in.csv has no column 'price'; it has 4 columns: 'id'"),
        ("id;cost;n;key\na;1,5;2,5;3,5,6,7\n", "it has 4 columns: 'id', 'cost'"),
        ("price,Count,COUNT,code\n1,2,3,x\n", "2 columns named 'count'"),
        (f"Title\n{HEADER}a,1,2,x\n\nb,n/a,2,x\n", "row 5: column price: 'n/a' is not a number"),
        (f"{HEADER}a,,2,x\n", "row 2: column price: it is empty"),
        (f"{HEADER}a,1,2.5,x\n", "row 2: column count: it holds 2.5"),
        (f"{HEADER}a,1e39,2,x\n", "row 2: column price: it holds 1e"),
        (f"{HEADER}a,1e999,2,x\n", "'1e999' is too large"),
        (f"{HEADER}a,1,5,2,x\n", "row 2: it has 5 cells, but the header has 4"),
        (f"{HEADER}a,1,2\n", "row 2: it has 3 cells"),
        (f'{HEADER}a,"1,234",2,x\n', "whether '1,234' has decimals or thousands"),
        (f'{HEADER}a,1.5,2,x\nb,"2,5",2,x\n', "row 3: .* decimal point, as the others"),
        (f'{HEADER}a,1,2,x\nb,1,2,"x\nc,1,2,x\n', "row 3: unexpected end of data"),
        (f"{HEADER}a,1,2,é\n".encode("cp1252"), "not UTF-8"),
        ("price;count;code\n1;3.000;x\n", "whether '3.000' has decimals or thousands"),
        (HEADER, "no rows"),
        ("", "is empty"),
    ],
)
def test_what_is_wrong_is_named_and_the_old_file_stays(text, message, tmp_path):
    model = shop(tmp_path)
    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(pbconv.PbconvError, match=message):
        of_text(model, text)
    assert (tmp_path / "out.jsonl").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"shop.pb", "in.csv", "out.jsonl"}


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [("1,234", ".", 1234), ("1,234", ",", 1.234), ("1.234", None, 1.234), ("0,125", None, 0.125)],
)
def test_the_other_cells_settle_what_a_mark_means(text, mark, number):
    assert read_number(text, mark) == number


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
def test_large_integers_are_exact(name, tmp_path):
    numbers = [2**63 - 1, 2**53 + 1, -5]
    text = "x\n" + "\n".join(map(str, numbers))
    if name == "in.jsonl":
        text = "\n".join(json.dumps({"x": number}) for number in [*numbers[:2], -5.0])
    assert [
        row["y"] for row in of_text(echo_graph(tmp_path, (None,), "int64"), text, name)
    ] == numbers


def test_damaged_files(tmp_path):
    model, whole = shop(tmp_path), record_bytes()
    for name, data, message in [
        ("a.tfrecord", whole[:-2], "is cut short"),
        ("a.tfrecord", whole.replace(b"000123", b"000124"), "byte 0 fails its checksum"),
        ("a.csv.gz", gzip.compress(f"{HEADER}a,1,2,x\n".encode())[:-9], "is damaged"),
        ("a.parquet", b"PAR1", "as Parquet"),
        ("a.npz", b"PK", "as a NumPy file"),
        ("a.json", json.dumps(ROWS, indent=1).encode()[:-1], "object 4: it is cut short"),
        ("a.json", json.dumps(ROWS).encode()[:-9], "not valid JSON at object 3"),
        ("a.json", b"[1, 2]", "has no rows of JSON"),
        ("a.xlsx", b"PK", "cannot tell what"),
    ]:
        with pytest.raises(pbconv.PbconvError, match=message):
            of_text(model, data, name)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "npz"])
def test_skip_bad_records_bad_cells_and_failures_of_the_model(suffix, tmp_path):
    sketch = Sketch()
    sketch.add("GatherV2", [10.0, 20.0], sketch.feed("x", INT, (None,)), 0, name="y")
    (data := tmp_path / "in.csv").write_text("x\n" + "bad\n" * 8 + "1\n5\n0\n")
    out = tmp_path / f"out.{suffix}"
    args = ("run", sketch.write(tmp_path), "--each", data, "--save", out, "--batch", 4)
    assert "row 2: column x: 'bad' is not a number" in refusal(*args)
    done = as_json(*args, "--skip-bad")
    assert (done["rows"], done["failed"], done["columns"]) == (11, 9, ["y", "error"])
    if suffix == "npz":
        with np.load(out) as arrays:
            rows = [{"y": y, "error": error} for y, error in zip(arrays["y"], arrays["error"])]
    else:
        read = {"csv": read_csv, "jsonl": read_lines}.get(suffix)
        rows = read(out) if read else pq.read_table(out).to_pylist()
    values = [float(row["y"] or "nan") for row in rows]
    np.testing.assert_array_equal(values, [np.nan] * 8 + [20, np.nan, 10])
    assert "row 11: node y" in rows[9]["error"]
    assert not rows[8]["error"]


def test_skip_bad_does_not_hide_that_nothing_works(tmp_path):
    with pytest.raises(pbconv.PbconvError, match=r"all of the first 2 items failed.*row 2"):
        of_text(echo_graph(tmp_path, (None,)), "x\na\nb\n", skip_bad=True)


def test_a_bad_line_of_json_is_one_bad_row(tmp_path):
    text = '{"x": 1}\n\n{"x": \n{"x": "2"}\n{"z": 0}\n{"x": [1, 2]}\n{"x": NaN}'
    rows = of_text(echo_graph(tmp_path, (None,)), text, "in.jsonl", skip_bad=True)
    assert [row["y"] for row in rows] == [1, None, 2, None, None, "NaN"]
    assert "line 3: it is not a JSON object" in rows[1]["error"]
    assert "line 6: column x: it has shape [2], but must have []" in rows[4]["error"]


def test_formulas_stay_text_in_a_csv(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1.5", "a=b"]
    data = write_csv(tmp_path / "in.csv", [{"x": text, "=k": text} for text in texts])
    pbconv.run_each(echo_graph(tmp_path, (None,), "string"), data, tmp_path / "o.csv", keep=["=k"])
    safe = [f"'{text}" for text in texts[:6]] + texts[6:]
    assert read_csv(tmp_path / "o.csv") == [{"'=k": text, "y": text} for text in safe]


def test_the_data_is_never_replaced(tmp_path):
    data = write_csv(tmp_path / "in.csv")
    assert "would replace" in refusal("run", shop(tmp_path), "--each", data, "--save", data)


@pytest.mark.parametrize(
    "text",
    ['x\n"[1, 2.5]"\n', "x_1,other,x_0\n2.5,9,1\n", "length,width\n1,2.5\n", ",0,1\n0,1,2.5"],
)
def test_a_vector_in_one_cell_or_in_several(text, tmp_path):
    assert of_text(echo_graph(tmp_path, (None, 2)), text) == [{"y": [1, 2.5]}]


def test_sequences_of_different_lengths_keep_their_order(tmp_path):
    rows = [[1], [1, 2], [], [3], [4, 5]]
    model, text = echo_graph(tmp_path, (None, None)), "\n".join(f'{{"x": {x}}}' for x in rows)
    assert [row["y"] for row in of_text(model, text, "in.jsonl")] == rows
    with pytest.raises(pbconv.PbconvError, match="one array cannot hold"):
        pbconv.run_each(model, tmp_path / "in.jsonl", tmp_path / "out.npz")


def test_constants_other_names_and_a_kept_column_named_like_an_output(tmp_path):
    (data := tmp_path / "in.csv").write_text("cost,code,total\n2,x,99\n")
    sketch = Sketch()
    factor = sketch.feed("factor", FLOAT)
    sketch.add("Mul", sketch.feed("scope/price", FLOAT, (None,)), factor, name="total")
    args = ("--column", "scope/price=cost", "-i", "factor=3", "--keep", "total")
    invoke("run", sketch.write(tmp_path), "--each", data, *args, "--save", tmp_path / "o.jsonl")
    assert read_lines(tmp_path / "o.jsonl") == [{"input_total": "99", "total": 6}]


def test_a_missing_feature_takes_its_default(tmp_path):
    model, long = parsing_shop(tmp_path), "x" * 20_000
    rows = of_text(model, f"price,count,code\n2,,{long}\n2,-3,y\n")
    assert rows == [{"total": 14, "same": long}, {"total": -6, "same": "y"}]
    assert of_text(model, "price,code\n2,x\n") == [{"total": 14, "same": "x"}]
    with pytest.raises(pbconv.PbconvError, match="has no column 'price'"):
        of_text(model, "count,code\n2,x\n")


def test_an_input_without_a_batch_and_an_output_without_rows(tmp_path):
    sketch = Sketch()
    sketch.add("StringLength", sketch.feed("x", STRING), name="y")
    assert of_text(sketch.write(tmp_path), "x\nabc\nz\n") == [{"y": 3}, {"y": 1}]
    sketch = Sketch()
    sketch.add("Sum", sketch.feed("x", FLOAT, (None, 2)), 0, name="y")
    model, text = sketch.write(tmp_path), "a,b\n1,2\n3,4\n"
    assert of_text(model, text) == [{"y": [1, 2]}, {"y": [3, 4]}]


def test_arrays_and_the_best_classes(tmp_path):
    with np.load(DIGITS / "batch.npz") as arrays:
        images, expected = arrays["image"], arrays["probabilities"]
    np.save(tmp_path / "1.npy", images[:10])
    np.save(tmp_path / "2.npy", images[10])
    np.save(tmp_path / "3.npy", np.asfortranarray(images[11:, ..., 0]))
    out, labels = tmp_path / "out.jsonl", (DIGITS / "labels.txt").read_text().split()
    pbconv.run_each(MODEL, tmp_path / "*.npy", out, batch=8)
    np.testing.assert_allclose([r["probabilities"] for r in read_lines(out)], expected, atol=1e-5)
    pbconv.run_each(MODEL, tmp_path / "*.npy", out, top=2, labels=labels)
    rows = read_lines(out)
    assert list(rows[0]) == ["file", "label_1", "score_1", "label_2", "score_2"]
    assert [row["label_1"] for row in rows] == [labels[index] for index in expected.argmax(1)]
    np.testing.assert_allclose([r["score_2"] for r in rows], np.sort(expected)[:, -2], atol=1e-5)


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_memory_does_not_grow_with_the_data(suffix, tmp_path):
    model, peaks = echo_graph(tmp_path, (None,), "string"), []
    for rows in (10, 12_000, 60_000):
        (data := tmp_path / "in.csv").write_text("x\n" + f"{'a' * 200}\n" * rows)
        tracemalloc.start()
        pbconv.run_each(model, data, tmp_path / f"out.{suffix}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_progress_reaches_the_end(tmp_path):
    seen = []

    def progress(items, label, length):
        return (seen.append(item) or item for item in items)

    with listening(Listener(print, progress)):
        scored(shop(tmp_path), write_rows(tmp_path / "a.parquet"))
    assert seen == list(range(1000))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--batch", 2], "--batch needs --each"),
        (["--each", "a.csv"], "--each needs --save"),
        (["--each", "a.csv", "--save", "b.csv", "--profile"], "--profile is for one run"),
        (["--softmax"], "scores of --top"),
        (["--save", "b.csv"], "unless --each is given"),
    ],
)
def test_wrong_usage(args, message):
    assert message in refusal("run", MODEL, *args, code=2)


def test_later_lines_may_have_other_types_than_the_first(tmp_path):
    text = '{"x": 1}\n' * 1030 + '{"x": 2.5}\n{"x": "3"}\n{"x": 1} {"x": 1}\n'
    rows = of_text(echo_graph(tmp_path, (None,)), text, "in.jsonl", skip_bad=True)
    assert [row["y"] for row in rows] == [1] * 1030 + [2.5, 3, None]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_arrow_reads_only_the_lines_that_it_reads_as_python_does(delimiter):
    rng, layout = np.random.default_rng(0), delimited._Layout(delimiter, ["a", "b"], 0, False)
    pieces = [*'x1 "\\\ufeff\0é\r\n', '""', '"y"', "NA", delimiter, f'"{delimiter}"']
    taken = 0
    for _ in range(5000):
        cells = [
            "".join(pieces[i] for i in rng.integers(len(pieces), size=n))
            for n in rng.integers(3, size=4)
        ]
        text = f"{delimiter.join(cells[:2])}\r\n{delimiter.join(cells[2:])}"
        lines = io.StringIO(text, newline="").readlines()
        if columns := delimited._plain_columns(lines, layout):
            taken += 1
            rows = zip(*(column.to_pylist() for column in columns.values()))
            assert list(map(list, rows)) == list(layout.reader(lines)), text
    assert taken > 100
