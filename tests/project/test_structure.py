"""The exports are those of the header, folders use each other one way, and type names are unique.

Each check is a function of a tree, so that a second test can show it a tree that breaks its rule.
"""

import graphlib
import re
import subprocess
from collections import defaultdict
from pathlib import PurePosixPath

import pytest
from helpers import ROOT

from kernlink import _core

HEADER = (ROOT / "include/kernlink.h").read_text()
VERSION_MAP = (ROOT / "src/kernlink.map").read_text()
HEADER_SUFFIXES = (".h", ".hpp", ".cuh")


@pytest.fixture(scope="module")
def tree():
    """The text of each source under src and include, by its path."""
    files = [*ROOT.glob("src/*/**/*"), *ROOT.glob("include/**/*")]
    files = [file for file in files if file.suffix in (".c", ".cpp", ".cu", *HEADER_SUFFIXES)]
    return {str(file.relative_to(ROOT)): file.read_text() for file in files}


# Exports


def find_unlisted(header, version_map):
    """Returns the functions that the map does not list exactly as often as the header has them."""
    declared = re.findall(r"^KL_API\b[^;(]*?(\w+)\(", header, re.M)
    assert len(declared) == header.count("\nKL_API")
    listed = re.findall(r"^ +(kl_\w+);", version_map, re.M)
    return {name for name in declared + listed if declared.count(name) != listed.count(name)}


def test_the_version_map_lists_the_headers_functions():
    assert find_unlisted(HEADER, VERSION_MAP) == set()


def test_a_function_in_only_the_header_or_the_map_is_found():
    assert find_unlisted(HEADER + "KL_API int kl_new(void);\n", VERSION_MAP) == {"kl_new"}
    assert find_unlisted(HEADER, VERSION_MAP + "    kl_new;\n") == {"kl_new"}
    assert find_unlisted(HEADER, VERSION_MAP + "    kl_gemm;\n") == {"kl_gemm"}


def find_exports(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


def test_the_extension_exports_only_its_entry():
    assert find_exports(_core.__file__) == {"PyInit__core"}


def test_a_second_export_is_found(tmp_path):
    (tmp_path / "a.c").write_text("void PyInit__core(void) {} int leaked;")
    subprocess.run(["gcc", "-shared", "-fPIC", "a.c", "-o", "a.so"], cwd=tmp_path, check=True)
    assert find_exports(tmp_path / "a.so") == {"PyInit__core", "leaked"}


# Layers


def list_includes(tree):
    """Yields each file under src with each folder, relative to src, that it includes from."""
    for path, text in tree.items():
        for used in re.findall(r'^ *# *include "([^"]+)/[^"/]+"', text, re.M):
            if path.startswith("src/"):
                yield path, used


def find_layer_faults(tree, page):
    table = page.split("| Folder |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines()[2:]]
    level = {folder: number for number, row in enumerate(rows) for folder in row}
    folders = {path.split("/")[1] for path in tree if path.startswith("src/")}
    if folders != set(level):
        return {f"{folder} is in only one of src and the table" for folder in folders ^ set(level)}
    faults = set()
    for path, used in list_includes(tree):
        own, other = path.split("/")[1], used.split("/")[0]
        if other != own and (other not in level or level[other] >= level[own]):
            faults.add(f"{path} includes from {used}")
    return faults


def test_a_folder_includes_only_from_earlier_rows_of_the_layout(tree):
    assert find_layer_faults(tree, (ROOT / "docs/architecture.md").read_text()) == set()


LAYOUT = "| Folder | Job |\n| - | - |\n| `low` | |\n| `left`, `right` | |\n"
LAYERED = {"src/low/a.h": "", "src/left/a.c": '#include "low/a.h"', "src/right/a.h": ""}


@pytest.mark.parametrize(
    "change, fault",
    [
        ({}, None),
        ({"src/low/b.c": '#include "right/a.h"'}, "src/low/b.c includes from right"),
        ({"src/left/in/b.h": '#include "right/a.h"'}, "src/left/in/b.h includes from right"),
        ({"src/low/b.c": '#include "../right/a.h"'}, "src/low/b.c includes from ../right"),
        ({"src/new/a.c": ""}, "new is in only one of src and the table"),
    ],
)
def test_a_fault_in_the_layers_is_found(change, fault):
    assert find_layer_faults(LAYERED | change, LAYOUT) == ({fault} if fault else set())


def find_include_cycle(tree):
    """Returns folders that include each other in a circle. A subfolder counts as a folder."""
    uses = defaultdict(set)
    for path, used in list_includes(tree):
        own = str(PurePosixPath(path).parent.relative_to("src"))
        uses[own] |= {used} - {own}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_subfolders_include_each_other_in_one_direction(tree):
    assert find_include_cycle(tree) == set()


def test_a_cycle_among_subfolders_is_found():
    chain = {"src/a/a.c": '#include "a/b/b.h"', "src/a/b/b.c": '#include "a/c/c.h"'}
    assert find_include_cycle(chain) == set()
    assert find_include_cycle(chain | {"src/a/c/c.c": '#include "a/a.h"'}) == {"a", "a/b", "a/c"}


# Calls between files

ORDERED = ["argument", "compile", "cpu", "cxx", "launch", "library", "module", "resolve"]


def find_call_cycle(tree):
    """Returns C files that call each other in a circle, in the folders that compile and launch."""
    code = {
        path: NOT_CODE.sub(" ", text)
        for path, text in tree.items()
        if path.endswith(".c") and path.split("/")[1] in ORDERED
    }
    home = {
        name: path
        for path, text in code.items()
        for name in re.findall(r"^(?!static|typedef)\w[^;{}()=]*?\b(kl_\w+)\([^;{]*\{", text, re.M)
    }
    uses = {
        path: {home[name] for name in re.findall(r"\bkl_\w+", text) if name in home} - {path}
        for path, text in code.items()
    }
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_files_call_each_other_in_one_direction(tree):
    assert find_call_cycle(tree) == set()


def test_a_cycle_among_files_is_found(tree):
    path = "src/module/module.c"
    looped = tree | {path: tree[path] + "void f(void) { kl_code_unit_add(0, 0); }"}
    assert {path, "src/module/code_unit.c"} <= find_call_cycle(looped)


# Type names

NOT_CODE = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | ^[ ]*\#(?:/\*.*?\*/|\\\n|[^\n])*""",
    re.S | re.M | re.X,
)
ATTRIBUTE = re.compile(r"(__attribute__|alignas|_Alignas)\s*\(([^()]|\(([^()]|\([^()]*\))*\))*\)")
TAG = re.compile(r"\b(?:struct|union|enum)\s+(?:class\s+)?(\w+)\s*(?::[^;{()]*)?\{")
DECLARATOR = re.compile(r"\(\s*\*\s*(\w+)\s*\)\s*[(\[]|(\w+)\s*(?:\(\)|\[|$)")


def replace_nested(pattern, text):
    """Replaces each innermost match with a mark, until none is left."""
    count = 1
    while count:
        text, count = re.subn(pattern, "@", text)
    return text


def list_declared_names(code):
    """Returns the names that tags and typedefs define in code whose braces are all empty."""
    names = set(TAG.findall(code))
    for declaration in re.findall(r"\btypedef\b([^;]*);", code):
        if re.fullmatch(r"\s*(struct|union|enum)\s+(\w+)\s+\2\s*", declaration):
            continue  # This form declares a type that is defined elsewhere.
        declaration = re.sub(r"\((?!\s*\*).*\)", "()", declaration, flags=re.S)
        for declarator in replace_nested(r"<[^<>]*>", declaration).split(","):
            if found := DECLARATOR.search(declarator.strip()):
                names.add(found[1] or found[2])
    return names


def list_type_names(text):
    """Returns the types that a file defines at file scope, and those with kl_ in any scope."""
    code = NOT_CODE.sub(" ", text.replace('extern "C" {', ""))
    code = ATTRIBUTE.sub(" ", code)
    scopes, names = [""], set()
    for piece in re.split(r"([{}])", code):
        if piece == "{":
            scopes[-1] += "{}"
            scopes.append("")
        elif piece != "}":
            scopes[-1] += piece
        elif len(scopes) > 1:
            names |= {name for name in list_declared_names(scopes.pop()) if name.startswith("kl_")}
    return names | list_declared_names(scopes[0])


def find_repeated_types(tree):
    """Returns the files of each type name that has kl_ or is in a header, and is defined twice."""
    files = defaultdict(list)
    for path, text in sorted(tree.items()):
        for name in list_type_names(text):
            files[name].append(path)
    return {
        name: paths
        for name, paths in files.items()
        if len(paths) > 1
        if name.startswith("kl_") or any(path.endswith(HEADER_SUFFIXES) for path in paths)
    }


def test_no_type_name_is_defined_twice(tree):
    for_users = "src/cpu/include/cuda.h"  # it has the driver's own names, as toolkit must too
    assert find_repeated_types({p: text for p, text in tree.items() if p != for_users}) == {}


@pytest.mark.parametrize(
    "definition",
    [
        "struct T { int a; };",
        "union T { int a; };",
        "enum T { A };",
        "typedef struct T { struct { int a; } b; } T;",
        "typedef struct { char a[2]; } __attribute__((aligned(8))) T;",
        "typedef enum {\n    A, /* } */\n    B = '}'\n} T;",
        "typedef struct other *T;",
        "typedef int a, T, b[2];",
        "typedef unsigned char T[32];",
        "typedef void T(int a,\n    void (*b)(void));",
        "typedef void (*T)(void *);",
        "typedef int *(*T)(void *a, int b);",
        'extern "C" {\n#define OPEN {\ntypedef int T;\n}',
    ],
)
def test_a_type_name_that_is_defined_twice_is_found(definition):
    def repeated(name, first, second):
        other = f"typedef long {name};"
        return find_repeated_types({first: definition.replace("T", name), second: other})

    assert repeated("kl_t", "src/a/a.c", "src/b/b.c") == {"kl_t": ["src/a/a.c", "src/b/b.c"]}
    assert repeated("t", "include/a.h", "src/b/b.c") == {"t": ["include/a.h", "src/b/b.c"]}
    assert repeated("t", "src/a/a.c", "src/b/b.c") == {}


@pytest.mark.parametrize(
    "text, names",
    [
        ("typedef struct kl_t kl_t; struct kl_t; struct kl_t *f(struct kl_t *a) { }", set()),
        ('/* struct kl_t { */ const char *s = "typedef int kl_t;";', set()),
        ("typedef void f(kl_a a, kl_b b);", {"f"}),
        ("void f(void) { struct local { int a; }; typedef int kl_t; }", {"kl_t"}),
    ],
)
def test_only_definitions_count_as_type_names(text, names):
    assert list_type_names(text) == names
