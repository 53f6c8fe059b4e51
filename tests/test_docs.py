"""The examples in the README and docs/ work, and print what they show. `...` stands for any text.

A page's unindented blocks run in order, in a folder with a copy of testdata/: `python`, `pycon`,
and the `pbconv` lines of `console` and `sh`.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import pbconv
from pbconv.cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
EXEMPT = ("performance.md",)  # Its examples are benchmarks.
BLOCK = re.compile(r"^```(python|pycon|console|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text("utf-8")


def run_command(line, shown=None):
    words = shlex.split(line, comments=True)[1:]
    if words[0] == "draw" and words[2].endswith((".svg", ".png")) and not shutil.which("dot"):
        return
    result = CliRunner().invoke(main, words)
    printed = result.output.replace(os.sep, "/")
    assert result.exit_code in ((0, 1) if shown else (0,)), f"{line}\n{printed}"
    if shown is not None:
        is_same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert is_same, f"{line}\nThe page shows:\n{shown}\nIt prints:\n{printed}"


def run_page(page):
    names = {}
    for language, text in BLOCK.findall(read(page)):
        if language == "python":
            exec(text, names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                assert example.startswith("pbconv "), example
                run_command(*example.split("\n", 1))
        else:
            for line in re.findall(r"^pbconv .*", text, re.MULTILINE):
                run_command(line)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in EXEMPT and BLOCK.search(read(page))],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "testdata", tmp_path / "testdata")
    # In a process of its own, since an example may register ops.
    done = subprocess.run(
        [sys.executable, __file__, page], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((name, anchor))
    assert broken == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page_and_counts_the_ops():
    readme = read(PAGES[0])
    assert [page.name for page in ALL_PAGES[1:] if f"{page.name})" not in readme] == []
    assert re.search(r"\d+ ops", read(ROOT / "docs/ops.md"))[0] in readme


def test_the_library_page_names_the_whole_api():
    page = read(ROOT / "docs/library.md")
    assert [name for name in pbconv.__all__ if not re.search(rf"`{name}\b", page)] == []


def make_targets():
    return set(re.findall(r"^([\w-]+):", read(ROOT / "Makefile"), re.MULTILINE))


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_the_make_targets_in_the_docs_exist(page):
    text = read(page)
    lines = re.findall(r"`make ([a-z\d -]+)", text)
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        lines += re.findall(r"^ *make ([a-z\d -]+)", block, re.MULTILINE)
    assert set(" ".join(lines).split()) - make_targets() == set()


def test_contributing_describes_every_make_target():
    section = read(ROOT / "CONTRIBUTING.md").partition("## Make targets")[2]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    assert set(re.findall(r"`([\w-]+)`", first_cells)) - make_targets() == set()
    assert [target for target in make_targets() if f"`{target}`" not in section] == []


def test_the_architecture_page_lists_every_package():
    listed = re.findall(r"^\| `(\w+)/` \|", read(ROOT / "docs/architecture.md"), re.MULTILINE)
    packages = [path.parent.name for path in ROOT.glob("src/pbconv/*/__init__.py")]
    assert sorted(listed) == sorted(packages)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
