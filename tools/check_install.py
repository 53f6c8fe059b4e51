"""Check that pbconv installs.

Every extra must resolve to wheels alone on each common platform. Then the wheel, the sdist and the
last commit are each installed in a new environment, and run a model.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_MEGABYTES = 100
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
PLATFORMS = (
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "aarch64-manylinux_2_28",
    "x86_64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
)
OLDEST_MACOS = "14.0"
# Megabytes of each distribution's files: as shipped, and of the bytecode that pip adds.
SIZES = """
import importlib.metadata as m, json
def size(d, compiled):
    return sum(f.locate().stat().st_size for f in d.files if (f.suffix == ".pyc") == compiled) / 1e6
print(json.dumps({d.name: [size(d, False), size(d, True)] for d in m.distributions()}))
"""


def output(*args: object, cwd: Path) -> str:
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.check_output(list(map(str, args)), cwd=cwd, env=env, text=True)


def check_wheels() -> None:
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "pyproject.toml"]
    resolve += ["--extra", "all", "--only-binary", ":all:"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    for platform in PLATFORMS:
        for python in PYTHONS:
            target = ["--python-platform", platform, "--python-version", python]
            done = subprocess.run(resolve + target, cwd=ROOT, env=env, stdout=subprocess.DEVNULL)
            if done.returncode:
                sys.exit(f"{platform}, Python {python}: a dependency has no wheel")
        print(f"{platform}: wheels for Python {PYTHONS[0]} to {PYTHONS[-1]}", flush=True)


def check_contents(wheel: Path, sdist: Path) -> None:
    tracked = set(output("git", "ls-files", cwd=ROOT).splitlines())
    with zipfile.ZipFile(wheel) as archive:
        missing = {name for name in tracked if name.startswith("src/")}
        missing -= {f"src/{name}" for name in archive.namelist()}
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    missing |= {name for name in tracked - held if not name.startswith(".")}
    if missing:
        sys.exit(f"not packaged: {', '.join(sorted(missing))}")
    for path in (wheel, sdist):
        print(f"{path.name}: {path.stat().st_size / 1e6:.2f} MB")


def install_and_run(source: str, folder: Path) -> dict[str, list[float]]:
    """Gives the sizes of what was installed."""
    venv.create(folder / "env")
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    python = shutil.which("python", path=scripts)
    output(sys.executable, "-m", "pip", "--python", python, "install", "-q", source, cwd=folder)
    digits = shutil.copytree(ROOT / "testdata/digits", folder / "digits")
    run = ("run", "model.pbtxt", "-i", "digit.npy", "--expect", "digit.npz", "--json")
    for command in ([shutil.which("pbconv", path=scripts)], [python, "-m", "pbconv"]):
        if not json.loads(output(*command, *run, cwd=digits))["comparison"]["compared"]:
            sys.exit(f"{source}: no tensor was compared")
    return json.loads(output(python, "-c", SIZES, cwd=folder))


def main() -> None:
    check_wheels()
    with tempfile.TemporaryDirectory() as scratch:
        dist = Path(scratch, "dist")
        output(sys.executable, "-m", "build", "--quiet", "--outdir", dist, cwd=ROOT)
        (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
        check_contents(wheel, sdist)
        for kind, source in {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}.items():
            sizes = install_and_run(str(source), Path(scratch, kind))
            print(f"{kind}: installs, and gives TensorFlow's results", flush=True)
    sizes["total"] = list(map(sum, zip(*sizes.values())))
    for name, (shipped, compiled) in sorted(sizes.items(), key=lambda item: item[1]):
        print(f"{name:16}{shipped:6.1f} MB, {shipped + compiled:6.1f} with bytecode")
    if sum(sizes["total"]) > MOST_MEGABYTES:
        sys.exit(f"the base install is over {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    main()
