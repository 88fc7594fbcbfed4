"""Fuzzes kernlink's parsers under AddressSanitizer and UndefinedBehaviorSanitizer.

    python tools/fuzz.py BUILD [--seconds N] [--jobs N] [TARGET...]

BUILD is a build folder with KERNLINK_FUZZ. The seeds are built here, and tests/fuzz/finds has each
input that once failed. Without --seconds it makes a short pass that is the same each time. With
it, the inputs that it learns stay in BUILD/corpus, and one that fails is left in BUILD/finds.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/support"))

from helpers import concatenate, find_command, nvcc  # noqa: E402

import kernlink as kl  # noqa: E402

TARGETS = ["elf", "cubin", "ptx", "fatbin", "zip", "names", "source", "stored", "ld_cache"]
TARGETS += ["dwarf", "symbol", "live_text", "declarations", "options", "log", "printf", "extension"]
TARGETS += ["ir", "checks", "traceback", "records"]
SHORT_RUNS = 10000

KERNELS = """
struct Pair { int a; float b; };
__constant__ float table[4];
namespace ns { template <class T, int N = 2> __global__ void k(const T *x, Pair p, bool on) {} }
template __global__ void ns::k<float>(const float *, Pair, bool);
extern "C" __global__ void plain(float *x) { __shared__ int s; s = *x; *x = table[s]; }"""
STRUCTS = """
struct Base { short tag; };
struct Inner { float v[2][3]; unsigned low : 3, high : 7; };
struct Outer : Base { Inner inner[2]; union { int i; char *p; }; enum { a } e; };
__device__ Outer table[2];
extern "C" __global__ void k(const Outer *p, Inner q) { table[0] = *p; table[1].inner[0] = q; }"""
TRAITS = """
typedef long long index; using wide = unsigned long;
template <class T> struct Pair { static const bool is = std::is_same<T, wide>::value; };
template <> struct Pair<index> final {};
__attribute__((global)) void k(int64_t) {} void k(thrust::complex<float>) {}"""
AS_WRITTEN = """
#define KERNEL __global__
inline namespace a::b { REGISTER(x) template <int N, bool B = N < 3> KERNEL void BOUNDS(N) k() {
#if A
  if (a) { static int n;
#else
  if (b) {
#endif
} } struct S : T { S() : a{1} {} int operator()(int) const; } s, (*f(int))[2]; }"""
HOST = """
#include <string>
thread_local int count;
struct Shape { virtual ~Shape(); virtual int area() const; };
Shape::~Shape() {}
int Shape::area() const { return ++count; }
namespace a { template <class T> T twice(T x, const char *) { return x + x; } }
template std::string a::twice(std::string, const char *);"""
TRACEBACK = """1!2.0rc1.post2.dev3+cu1
a[x, y] (>=1.0, !=1.5.*, ~=2.0) ; python_version < "3.12" and ('a' not in os_name or extra == 'x')
Traceback (most recent call last):
  File "/a/site-packages/b/c.py", line 1, in <module>
File ~/a.py:3, in f()
a.py:3: in f
[rank0]: ImportError: x
The above exception was the direct cause of the following exception:
Fatal Python error: Aborted
Stack (most recent call first):"""
RECORDS = f"""Name: a
Version: 1
Tag: cp311-cp311-linux_x86_64
Requires-Dist: a[x]>=1; extra == 'x'

"a/b.py",sha256={"A" * 43},3
../../lib/liba.so.1,,
/usr/lib/liba.so
Package: a
{{"url": "file:///a", "vcs": "git", "commit_id": "0", "depends": ["a 1.* b"],
 "files": ["lib/site-packages/a-1.dist-info/METADATA", "a\\"b.py"]}}"""
ACCESSES = """
struct Big { int v[9]; }; thread_local Big s[2]; int take(Big);
int k(Big *p, volatile int *v, int i) {
    int a[4]; a[i * 2] = *v; s[1] = p[i << 1];
    return take(p[a[0]]) + __atomic_fetch_add(&s[i].v[1], 1, 0);
}"""
POINTERS = """.version 8.0
.target sm_90
.address_size 64
.extern .shared .align 4 .b8 d[];
.func (.param .b64 r) f(.param .b64 q) { .reg .b64 a; ld.param.u64 a, [q]; st.u8 [a+1], 1; }
.entry k(.param .u64 x, .param .align 8 .b8 y[16]) .maxntid 32 {
.local .align 4 .b8 frame[8]; .reg .b64 %SPL, %d<9>; .reg .b32 %r<9>; .reg .pred %p;
.loc 1 2 3, function_name g, inlined_at 1 1 1
mov.u64 %SPL, frame; add.u64 %d5, %SPL, 4; ld.param.v2.u64 {%d1, %d2}, [y]; mov.u32 %r1, d;
L: selp.b64 %d3, %d1, %d2, %p; sub.s64 %d4, %d3, %d1; @!%p atom.add.u64 %d1, [%d3+8], %d4;
{ .param .b64 p; st.param.b64 [p], %d5; .param .b64 v; call (v), f, (p); ld.param.b64 %d6, [v]; }
cp.async.ca.shared.global [%r1], [%d6], 4, %r2; ldmatrix.m8n8.x1.shared.b16 {%r3}, [%r1];
wmma.load.a.row.m16n16k16.f16 {%r4, %r5}, [%d1], %r3; @%p bra L;
}
.file 1 "a.cu"
"""


def make_seeds(work: Path) -> dict[str, list[bytes]]:
    def built(name: str, *command: object) -> bytes:
        subprocess.run([*map(str, command), "-o", work / name], check=True)
        return (work / name).read_bytes()

    def from_nvcc(name: str, *flags: str) -> bytes:
        return nvcc(work / "a.cu", work / name, *flags).read_bytes()

    def ld_cache(layout: str) -> bytes:
        for folder in ["lib", "lib/glibc-hwcaps/x86-64-v2"]:
            (work / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(work / "b.so", work / folder / "libb.so")
        ldconfig = shutil.which("ldconfig") or "/sbin/ldconfig"
        flags = ["-r", work, "-X", "-c", layout, "-f", "/none", "-C", "/ld.so.cache"]
        subprocess.run([ldconfig, *flags], check=True, capture_output=True)
        return (work / "ld.so.cache").read_bytes()

    (work / "a.cu").write_text(KERNELS)
    (work / "b.cpp").write_text(HOST)
    (work / "c.c").write_text("int n; int add(int a, const float *b) { return n += a; }")
    (work / "d.cu").write_text(STRUCTS)
    (work / "e.cpp").write_text(ACCESSES)
    (work / "map").write_text("V1 { global: *; };")
    ours = [find_command(), "compile", work / "a.cu", "--arch", "sm_90", "--name", "ns::k<int>"]
    small = ["-shared", "-fPIC", "-Wl,-z,noseparate-code,-z,max-page-size=16"]
    versioned = f"-Wl,--version-script={work}/map,--hash-style=both,-rpath,$ORIGIN,-soname,libb.so"
    library = built("b.so", "g++", *small, versioned, work / "b.cpp")
    listing = subprocess.check_output(["nm", work / "b.so"], text=True)
    symbols = re.findall(r" (_Z[^@\s]+)", listing)
    names = subprocess.check_output(["c++filt", *symbols], text=True).splitlines()
    with zipfile.ZipFile(work / "a.whl", "w") as wheel:
        wheel.writestr("stored.txt", KERNELS)
        wheel.writestr("packed.so", HOST * 9, zipfile.ZIP_DEFLATED)
        with wheel.open("wide", "w", force_zip64=True) as member:
            member.write(b"wide")

    os.environ["KERNLINK_CACHE_DIR"] = str(work / "cache")
    module = kl.compile(KERNELS, arch="sm_90")
    module["k"], module["ns::k<int>"]
    entries = [entry.read_bytes()[48:-32] for entry in (work / "cache").iterdir()]
    saved = [module, kl.load(from_nvcc("a.cubin", "-cubin"))]
    as_cxx = ["-gdwarf-4", "-nostdlib", "-D__device__=", "-D__global__=", "-x", "c++"]
    squeezed = ["-fatbin", "-Xfatbin=-compress-all"]
    return {
        "elf": [library, from_nvcc("a.o", "-dc"), Path(kl.build([work / "c.c"]).path).read_bytes()],
        "cubin": [(work / "a.cubin").read_bytes(), built("ours.cubin", *ours)],
        "ptx": [from_nvcc("a.ptx", "-ptx", "-rdc=true"), built("ours.ptx", *ours)],
        "checks": [POINTERS.encode()],
        "fatbin": [
            built("ours.fatbin", *ours),
            from_nvcc("z.fatbin", *squeezed),
            from_nvcc("l.fatbin", *squeezed, "--compress-mode=speed"),
            concatenate((90, (work / "a.cubin").read_bytes()), (90, (work / "a.ptx").read_bytes())),
        ],
        "zip": [(work / "a.whl").read_bytes()],
        "names": [f"{a}\n{b}".encode() for a, b in zip(symbols, names, strict=True)]
        + [b"k<half, 4u>\nns::k<__half, (int)4>", b"const float2 *__restrict__ x, int (*f)(int)"],
        "ir": [built("e.ll", "clang++", "-S", "-emit-llvm", "-g1", "-w", work / "e.cpp")],
        "traceback": [TRACEBACK.encode()],
        "records": [RECORDS.encode()],
        "source": [path.read_bytes() for path in ROOT.glob("examples/*.cu")]
        + [f'# 1 "a.cu"\n{KERNELS}{HOST}'.encode(), KERNELS.encode("utf-16")],
        "stored": entries + [each.__reduce__()[1][0][47:-32] for each in saved],
        "ld_cache": [ld_cache(layout) for layout in ("new", "compat")],
        "dwarf": [
            nvcc(work / "d.cu", work / "d.ptx", "-ptx", "-G").read_bytes(),
            built("d.so", "g++", *small, *as_cxx, work / "d.cu"),
        ],
        "symbol": [symbol.encode() for symbol in symbols],
        "live_text": [f'# 1 "a.cu"\n#include <cuComplex.h>\n{TRAITS}{KERNELS}'.encode()],
        "options": [b"-Xptxas -O3\n-DA=1\n-U\nA,B\n--std=c++17\n-Xcompiler\n'-Wall -g'\n-lm"],
        "printf": [b"%d %-8.3f %#llx %*.*s %c %p %hhu 100%%\n"],
        "log": [
            b'/a.cu(1): catastrophic error: cannot open source file "x.h"\n',
            b"error   : Undefined reference to '_Z1fx' in 'a.cu'\n",
        ],
        "extension": [
            b"a.cu:2:6: error: 'T' {aka 'class at::Tensor'} has no member named 'x'\n  2 | x\n",
            b'a.cu(3): error #20-D: namespace "at" has no member "f"\nb.h(1): note: here\n',
            b"a.cu:1:9: fatal error: c10/x.h: No such file or directory\n",
            b"ld: a.o: in function `f':\na: warning: undefined reference to `int at::g<2>(int)'\n",
            b"-DA='\"b c\"' -Wl,-rpath,\\$$ORIGIN",
            b"8.6;9.0a+PTX Ampere",
        ],
        "declarations": [text.encode() for text in (AS_WRITTEN, KERNELS, STRUCTS, TRAITS, HOST)],
    }


def fuzz(build: Path, work: Path, target: str, seeds: list[bytes], seconds: int) -> bool:
    corpus = (build / "corpus" if seconds else work) / target
    for folder in [corpus, build / "finds"]:
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    for find in ROOT.glob(f"tests/fuzz/finds/{target}-*"):
        shutil.copy(find, corpus)
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={SHORT_RUNS}"]
    limits = ["-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=1024"]
    command = [build / "tests/fuzzer", corpus, f"-artifact_prefix={build}/finds/{target}-"]
    done = subprocess.run(
        [*command, *length, *limits],
        env={**os.environ, "KL_FUZZ_TARGET": target},
        stderr=subprocess.PIPE,
        errors="replace",
    )
    lines = done.stderr.splitlines()
    print(f"{target}: {lines[-1]}" if done.returncode == 0 else "\n".join(lines[-70:]), flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--seconds", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(given.jobs) as pool:
        work = Path(folder)
        seeds = make_seeds(work)
        runs = [
            pool.submit(fuzz, given.build, work, target, seeds[target], given.seconds)
            for target in given.targets
        ]
        return 0 if all([run.result() for run in runs]) else 1


if __name__ == "__main__":
    sys.exit(main())
