"""Takes the fenced blocks out of the manual's pages, and runs them.

A test says with `@runs` which blocks are its own, and fails if it leaves one out.
test_docs_coverage.py fails if a block is no test's.
"""

import functools
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from helpers import ROOT, find_command

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^([ >]*)(`{3,}|~{3,}) *(\S*)[^\n]*\n(.*?)^\1\2", re.M | re.S)

# The suite cannot run these commands. Each has the reason, and what runs it instead.
EXEMPT = {
    "README": {
        "make demo": "it makes an environment from the network; .ci/run runs it",
        "make test": "it runs this suite; .ci/run runs it",
        "pip install .": "it builds all of kernlink; `make test` runs it",
        "pip install '.[cuda13]'": "it downloads NVIDIA's wheels; tools/check-packages does",
    },
    "c": {
        "cmake -S . -B build": "it is for the next command; `make test` configures build/release",
        "cmake --build build": "it builds all of kernlink; `make test` builds build/release",
    },
    "development": {
        "cmake --preset dev": "it is for the next command; `make lint` runs it",
        "cmake --build --preset dev": "it builds all of kernlink; `make quick` runs it",
        "PYTHONPATH=build/dev/python pytest tests/launch/test_launch.py": "it is of this suite",
    },
}

used = set()  # the blocks that the current test has run, or written to a file


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # the number of the line after the opening fence
    language: str  # "session" for text that shows a command after "$ ", and its output
    text: str

    def __repr__(self):
        return f"{PAGES[self.page].relative_to(ROOT)}:{self.line} ({self.language})"

    @property
    def commands(self):
        """Returns the commands of a shell block, without comments. `a && b` counts as two."""
        lines = re.sub(r"(^|\s)#.*", "", self.text.replace("\\\n", "")).splitlines()
        return [part.strip() for line in lines for part in line.split("&&") if part.strip()]


def find_blocks(page, text):
    for found in FENCED.finditer(text):
        indent, _, language, body = found.groups()
        body = re.sub(f"(?m)^{indent}", "", body)
        if language == "text" and re.search(r"^\$ ", body, re.M):
            language = "session"
        yield Block(page, text.count("\n", 0, found.start(4)) + 1, language, body)


def blocks(page, language=None):
    found = find_blocks(page, PAGES[page].read_text())
    return [block for block in found if language in (None, block.language)]


def shown(page, having):
    """Returns the one block of output that has this text."""
    (text,) = [block.text for block in blocks(page, "text") if having in block.text]
    return text.rstrip()


def runs(page, *languages):
    """Says that the test runs every block of the page in these languages, and holds it to that."""

    def decorate(test):
        @functools.wraps(test)
        def checked(*args, **keywords):
            used.clear()
            test(*args, **keywords)
            for language in languages:
                assert blocks(page, language), f"{page} has no {language} block"
                left = [block for block in blocks(page, language) if block not in used]
                assert not left, f"the test did not run {left}"

        checked.runs = {(page, language) for language in languages}
        return checked

    return decorate


def run_block(block, names):
    """Runs Python among these variables. A traceback points into the page."""
    used.add(block)
    exec(compile("\n" * (block.line - 1) + block.text, PAGES[block.page], "exec"), names)
    return names


def run_page(page, given=None):
    """Runs the page's Python in order, as one program, and returns its variables."""
    names = {"__name__": page, **(given or {})}
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        run_block(block, names)
    return names


def write_block(block, path, around="@BLOCK@"):
    """Writes the block to a source file, which the caller must build."""
    used.add(block)
    Path(path).write_text(around.replace("@BLOCK@", block.text))
    return path


def shell(command, status=0, **settings):
    """Runs a command as a user would, with this kernlink first on PATH."""
    path = [Path(find_command()).parent, Path(sys.executable).parent, os.environ["PATH"]]
    ours = {"PATH": ":".join(map(str, path))}
    if sys.prefix != sys.base_prefix:
        ours["VIRTUAL_ENV"] = sys.prefix  # where a C program finds NVIDIA's wheels
    done = subprocess.run(
        ["bash", "-c", command],
        env={**os.environ, **ours, **settings},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done


def run_commands(block, **settings):
    """Runs a shell block, less what is exempt."""
    used.add(block)
    exempt = EXEMPT.get(block.page, {})
    commands = [command for command in block.commands if command not in exempt]
    return shell("\n".join(["set -e", *commands]), **settings)


def run_session(block, status=0):
    """Returns what the command prints, and what the page says that it prints."""
    used.add(block)
    command, output = block.text.split("\n", 1)
    return shell(command.removeprefix("$ "), status).stdout, output
