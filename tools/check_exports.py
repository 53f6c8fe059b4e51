"""Export every recorded case, and compare the file's results with TensorFlow's: TARGET [OP...]."""

import sys
import tempfile
from pathlib import Path

from exported import check_recording, is_comparable
from recorded_graphs import cases_with

import pbconv


def main(target, *ops):
    exported = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for recording in cases_with():
            if (ops and recording.ops().isdisjoint(ops)) or not is_comparable(target, recording):
                continue
            try:
                exported += bool(check_recording(target, recording, Path(folder)))
            except (AssertionError, pbconv.PbconvError) as error:
                failed += 1
                print(f"{recording.name}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{target}: {exported} cases agree, and {failed} do not")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
