"""Results that are saved among their sources, and rows that only sum up the others."""

import numpy as np
import pytest
from data_sets import of_text, shop, write_csv
from PIL import Image
from sketches import FLOAT, Sketch

import pbconv


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet", "out.npz"])
def test_a_command_runs_twice_with_its_results_in_the_source_folder(out, tmp_path):
    (data := tmp_path / "data").mkdir()
    write_csv(data / "rows.csv")
    runs = [pbconv.run_each(shop(tmp_path), data, data / out) for _ in range(2)]
    assert [run.rows for run in runs] == [3, 3]
    assert runs[1].left_out == {"results of an earlier run": 1}


@pytest.mark.parametrize("out", ["out.csv", "out/"])
def test_result_images_are_not_taken_for_sources(out, tmp_path):
    (data := tmp_path / "data").mkdir()
    Image.fromarray(np.arange(192, dtype="u1").reshape(8, 8, 3)).save(data / "a.png")
    g = Sketch()
    g.add("Identity", g.feed("x", FLOAT, (None, 8, 8, 3)), name="y")
    runs = [pbconv.run_each(g.write(tmp_path), data, f"{data}/{out}") for _ in range(2)]
    assert [run.rows for run in runs] == [1, 1]


def test_a_source_with_a_column_of_files_is_not_taken_for_results(tmp_path):
    (data := tmp_path / "data").mkdir()
    write_csv(data / "rows.csv")
    (data / "out.csv").write_text(text := "file,price,count,code\nphoto.png,1,2,a\n")
    with pytest.raises(pbconv.PbconvError, match="which this command reads"):
        pbconv.run_each(shop(tmp_path), data, data / "out.csv")
    assert (data / "out.csv").read_text() == text


@pytest.mark.parametrize("batch", [None, 1])
@pytest.mark.parametrize(
    "end",
    ["Total;4,5;9;\n", '"Grand Total:";4,5;;\r\n;;;\r\n', "Summe;;9;", ";4,5;9;x\nTOTAL;9;18;\n"],
)
def test_a_row_of_totals_is_left_out_and_counted(end, batch, tmp_path):
    (data := tmp_path / "in.csv").write_text("id;price;count;code\n" + "a;0,5;1;x\n" * 9 + end)
    done = pbconv.run_each(shop(tmp_path), data, tmp_path / "out.csv", batch=batch)
    assert done.rows == 9 + ("TOTAL" in end)
    assert done.left_out["rows of totals"] == 1


@pytest.mark.parametrize("last", ["total,7,1", "c,3,2"])
def test_a_last_row_needs_both_the_word_and_a_sum_to_be_totals(last, tmp_path):
    assert len(of_text(shop(tmp_path), f"code,price,count\na,1,1\nb,2,1\n{last}\n")) == 3
