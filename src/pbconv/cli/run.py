"""pbconv run"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from pbconv.analysis.survey import Survey
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import counted
from pbconv.cli import options
from pbconv.cli.output import note, print_json, print_lines
from pbconv.data.arrays import Archive, write_archive, write_array
from pbconv.data.images import Pixels
from pbconv.data.scores import TOP_FOR_LABELS
from pbconv.data.values import complete_feeds, read_feeds, read_labels
from pbconv.graph import Ref
from pbconv.loading.opening import open_model
from pbconv.model.input_shapes import with_input_shapes
from pbconv.model.model import model_of
from pbconv.report.results import output_lines, output_records
from pbconv.runtime.session import ENGINES, Options

if TYPE_CHECKING:
    from pbconv.report.trace import Trace

_ONLY_WITH_EACH = ("batch", "keep", "columns", "skip_bad", "workers", "scheduler")
_NOT_WITH_EACH = ("random", "save_all", "expect", "check_finite", "profile", "repeat")
_ONE_OUTPUT = {".npy": "one array", ".png": "one image"}
_HEADINGS = {
    "Inputs": "--input --random --seed --input-shape",
    "Image inputs": "--mean --scale --bgr --crop",
    "Outputs": "--output --top --labels --softmax --save --range --json",
    "Data sets": "--each --batch --keep --column --skip-bad --workers --scheduler",
    "Debugging": "--save-all --expect --tolerance --check-finite --no-optimize",
    "Speed": "--engine --provider --threads --profile --repeat",
    "Loading the model": "--signature --tags --checkpoint --moving-averages",
    "Help": "--help",
}


def _numbers(text: str) -> tuple[float, ...]:
    """Read 127.5, 1/255, or one such for each channel."""
    try:
        parts = [part.partition("/") for part in text.split(",")]
        numbers = tuple(float(top) / (float(under) if bar else 1) for top, bar, under in parts)
        if all(map(math.isfinite, numbers)):
            return numbers
    except (ValueError, ZeroDivisionError):
        pass
    raise ValueError(f"{text!r} is not like 127.5, 1/255 or 123.7,116.3,103.5")


def _range(text: str) -> tuple[float, ...]:
    if len(set(ends := _numbers(text))) != 2 or len(ends) != 2:
        raise ValueError(f"{text!r} is not like 0,1 or -1,1")
    return ends


def _tolerance(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError(f"{text!r} is not a number from 0 up")
    return number


def _ending_in(*suffixes: str) -> Callable[..., str | None]:
    def check(_context: object, _param: object, path: str | None) -> str | None:
        if path is not None and not path.lower().endswith(suffixes):
            raise click.BadParameter(f"{path!r} must end in {' or '.join(suffixes)}")
        return path

    return check


_POSITIVE = click.IntRange(min=1)
_option = click.option


class _Command(options.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Under headings. What has none is a limit."""
        records = {
            max(param.opts, key=len): param.get_help_record(ctx)
            for param in self.get_params(ctx)
            if isinstance(param, click.Option)
        }
        sections = {title: [*map(records.pop, flags.split())] for title, flags in _HEADINGS.items()}
        for title, found in (sections | {"Limits": list(records.values())}).items():
            with formatter.section(title):
                formatter.write_dl(list(filter(None, found)))


@click.command("run", cls=_Command)
@click.argument("model", type=options.PATH)
@_option(
    "-i",
    "--input",
    "values",
    multiple=True,
    type=options.VALUE,
    metavar="[NAME=]VALUE",
    help="Feed a tensor: FILE.npy, FILE.npz[KEY], FILE.json, an image, @FILE for a file's bytes, "
    "or JSON. Repeatable.",
)
@_option(
    "-o", "--output", "fetches", multiple=True, metavar="NAME", help="Fetch a tensor. Repeatable."
)
@_option("--random", is_flag=True, help="Generate the inputs that -i does not give.")
@_option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Seed --random and random ops."
)
@options.input_shape_option
@_option("--mean", type=_numbers, metavar="R,G,B", help="Subtract from each pixel (0 to 255).")
@_option("--scale", type=_numbers, metavar="R,G,B", help="Then multiply, such as by 1/255.")
@_option("--bgr", is_flag=True, help="Give an image's channels as blue, green, red.")
@_option("--crop", is_flag=True, help="Centre-crop to the input's aspect ratio.")
@_option("--top", type=_POSITIVE, metavar="K", help="Print the K highest scores of each row.")
@_option("--labels", type=options.PATH, metavar="FILE", help="Names for --top, one a line.")
@_option("--softmax", is_flag=True, help="Show the scores of --top as probabilities.")
@_option(
    "--save",
    type=options.PATH,
    metavar="OUT",
    help="Write the outputs to a .npz, or one to a .npy or a .png. "
    "With --each: to a .csv, .jsonl, .parquet or .npz, or images to a FOLDER/.",
)
@_option(
    "--range",
    "pixel_range",
    type=_range,
    metavar="LOW,HIGH",
    help="The values of black and of white in an image output.",
)
@_option(
    "--each",
    multiple=True,
    type=options.PATH,
    metavar="SOURCE",
    help="Run on every row of a CSV, JSON, Parquet, TFRecord or NumPy file, or on a folder or "
    "pattern of these, of images or of sounds. The flags below need it. Repeatable.",
)
@_option("--batch", type=_POSITIVE, metavar="N", help="The most rows in one batch.")
@_option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy a column to the results. Repeatable."
)
@_option(
    "--column",
    "columns",
    multiple=True,
    metavar="INPUT=COLUMN",
    help="Feed an input from a column of another name. Repeatable.",
)
@_option("--skip-bad", is_flag=True, help="Record a failure in its row, and go on.")
@_option("--workers", type=_POSITIVE, metavar="N", help="Use N local processes.")
@_option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at that address.")
@_option(
    "--save-all",
    type=options.PATH,
    metavar="OUT.npz",
    callback=_ending_in(".npz"),
    help="Write every tensor that the run computes.",
)
@_option(
    "--expect", type=options.PATH, metavar="REF.npz", help="Name the first tensor that differs."
)
@_option(
    "--tolerance",
    type=_tolerance,
    default="1e-3",
    metavar="X",
    help="For --expect, as a share of a tensor's largest value. Default: 1e-3.",
)
@_option("--check-finite", is_flag=True, help="Name the first node that gives NaN or infinity.")
@_option("--profile", is_flag=True, help="Show a warm run's time by op and by node.")
@_option("--repeat", type=_POSITIVE, metavar="N", help="Time N warm runs.")
@_option("--threads", type=_POSITIVE, metavar="N", help="Use at most N cores.")
@_option(
    "--engine",
    type=click.Choice(ENGINES),
    default="numpy",
    help="onnxruntime is faster on heavy models, and needs the 'onnx' extra. Default: numpy.",
)
@_option("--provider", metavar="NAME", help="ONNX Runtime's execution provider, such as CUDA.")
@_option("--no-optimize", is_flag=True, help="Run the graph node by node, as it is written.")
@options.model_options
@options.averages_option
@options.json_option
@options.limit_options
def command(model: str, **flags: Any) -> None:
    """Run a model and print its outputs.

    NAME= may be left out where the outputs need one input. Without -o, it fetches the outputs
    that `pbconv inspect` shows.

    \b
    Examples:
      pbconv run model.pb -i photo.jpg --scale 1/255 --top 5 --labels labels.txt
      pbconv run model.pb -i x=x.npy -i training=false -o logits --save out.npz
      pbconv run saved_model/ --random --profile
      pbconv run saved_model/ --each rows.csv --keep id --save scores.csv
    """
    _check_usage(flags)
    choices = ("signature", "tags", "checkpoint", "moving_averages")
    opened = open_model(model, **{key: flags[key] for key in choices})
    if flags["input_shapes"]:
        opened = with_input_shapes(opened, flags["input_shapes"])
    survey = Survey(opened, flags["input_shapes"])
    fetches = list(flags["fetches"] or survey.outputs)
    if not fetches:
        raise PbconvError("the graph has no likely outputs; name the tensors to fetch with -o")
    if flags["each"]:
        from pbconv.cli import each

        each.run(survey, fetches, flags)
    else:
        _run_once(survey, fetches, flags)


def _check_usage(flags: Mapping[str, Any]) -> None:
    context = click.get_current_context()
    for param in context.command.params:
        if flags.get(param.name or ""):
            if flags["each"] and param.name in _NOT_WITH_EACH:
                context.fail(f"{param.opts[0]} is for one run, and does not go with --each")
            if not flags["each"] and param.name in _ONLY_WITH_EACH:
                context.fail(f"{param.opts[0]} needs --each")
    if flags["softmax"] and not (flags["top"] or flags["labels"]):
        context.fail("--softmax applies to the scores of --top, so give that too")
    if flags["each"] and not flags["save"]:
        context.fail("--each needs --save, such as --save results.csv")
    if not flags["each"]:
        if flags["save"] is not None and not flags["save"].lower().endswith((".npz", *_ONE_OUTPUT)):
            problem = f"{flags['save']!r} must end in .npz or .npy or .png, unless --each is given"
            raise click.BadParameter(problem, param_hint="'--save'")
        if flags["pixel_range"] and not (flags["save"] or "").lower().endswith(".png"):
            context.fail("--range is for an image output, so it needs --save OUT.png")


def _run_once(survey: Survey, fetches: list[str], flags: Mapping[str, Any]) -> None:
    fetched = {name: survey.ref(name, is_output=True) for name in fetches}
    suffix = (flags["save"] or "")[-4:].lower()
    if suffix in _ONE_OUTPUT and len(fetched) > 1:
        raise PbconvError(
            f"a {suffix} holds {_ONE_OUTPUT[suffix]}, not {len(fetched)}; "
            "use .npz, or choose with -o"
        )
    labels = read_labels(flags["labels"]) if flags["labels"] is not None else None
    expected = Archive(flags["expect"]) if flags["expect"] is not None else None
    pixels = Pixels.of(flags["mean"], flags["scale"], flags["bgr"], flags["crop"])
    refs = list(fetched.values())
    feeds = read_feeds(flags["values"], survey, pixels, refs)
    seed = (flags["seed"] or 0) if flags["random"] else None
    keep = bool(flags["save_all"]) or expected is not None
    is_traced = keep or flags["check_finite"]
    optimize = not (flags["no_optimize"] or is_traced)
    how = Options(optimize, flags["threads"], flags["engine"], flags["provider"])
    loaded = model_of(survey.opened, how, flags["seed"])
    feeds = complete_feeds(feeds, refs, survey, seed, lambda: loaded.state)

    trace = None
    if is_traced:
        from pbconv.report.trace import Trace

        fed = {survey.ref(name): value for name, value in feeds.items()}
        trace = Trace(fed, keep=keep, check_finite=flags["check_finite"])

    start = time.perf_counter()
    results = loaded.run_watched(feeds, fetches, trace)
    first = time.perf_counter() - start

    top = flags["top"] or (TOP_FOR_LABELS if labels else None)
    document: dict[str, Any] = {"outputs": output_records(results, top, labels, flags["softmax"])}
    if trace:
        trace.add({fetched[name]: value for name, value in results.items()}, "output")
        if flags["save_all"]:
            _save(flags["save_all"], {str(ref): value for ref, (_, value) in trace.tensors.items()})
        if expected is not None:
            document["comparison"] = _compare(trace, expected, survey, flags["tolerance"])
    if suffix == ".png" and results:
        from pbconv.data.pictures import Painter, write_png

        ((name, image),) = results.items()
        write_png(flags["save"], image, Painter(name, pixels, flags["pixel_range"]))
        note(f"Wrote {name} to {flags['save']}")
    elif flags["save"]:
        _save(flags["save"], results)
    if flags["repeat"] or flags["profile"]:
        from pbconv.report.profile import measure

        run = partial(loaded.run_watched, feeds, fetches)
        document |= measure(run, first, flags["repeat"], flags["profile"])

    if flags["as_json"]:
        print_json(document)
    else:
        print_lines(_lines(document))
    for found in document.get("comparison", {}).get("differences", [])[:1]:
        where = f"{found['name']} ({found['op']}) is the first tensor to differ"
        raise PbconvError(printable(f"{where} from {flags['expect']}: {found['difference']}"))


def _save(path: str, tensors: Mapping[str, Array]) -> None:
    if not tensors:
        raise PbconvError("the fetched nodes have no outputs, so there is nothing to save")
    if path.lower().endswith(".npy"):
        write_array(path, *next(iter(tensors.items())))
    else:
        with write_archive(path) as add:
            for name, value in tensors.items():
                add(name, value)
    note(f"Wrote {counted(len(tensors), 'tensor')} to {path}")


def _compare(trace: Trace, expected: Archive, survey: Survey, tolerance: float) -> dict[str, Any]:
    from pbconv.report.trace import compare

    refs = {key: survey.find(key, is_output=True) or Ref.parse(key) for key in expected}
    comparison = compare(trace.tensors, expected, refs, tolerance)
    if all(trace.tensors.get(ref, ["input"])[0] == "input" for ref in refs.values()):
        raise PbconvError(
            f"--expect needs keys that name computed tensors, such as {[*survey.outputs][:3]}, "
            f"but the file has {[*expected][:10]}"
        )
    return comparison


def _lines(document: Mapping[str, Any]) -> Iterator[str]:
    yield from output_lines(document["outputs"])
    if "comparison" in document:
        from pbconv.report.trace import comparison_lines

        yield from ("", *comparison_lines(document["comparison"]))
    if "profile" in document:
        from pbconv.report.profile import profile_lines

        yield from ("", *profile_lines(document["profile"]))
    if "latency" in document:
        from pbconv.report.profile import latency_line

        yield from ("", latency_line(document["latency"]))
