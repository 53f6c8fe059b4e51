"""Asking TensorFlow about bad graphs, on some of which it aborts the process."""

import json
import os
import traceback

ABORTED = "aborted"


def surviving(function, items):
    """`function` of each item, which must fit JSON, or ABORTED. It runs in a forked child."""
    items = list(items)
    while items:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                for item in items:
                    os.write(writing, json.dumps(function(item)).encode() + b"\n")
            except Exception:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        os.close(writing)
        with open(reading) as stream:
            done = [json.loads(line) for line in stream]
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) > 0:
            raise SystemExit("the child failed")
        yield from done
        if len(done) < len(items):
            yield ABORTED
        items = items[len(done) + 1 :]
