"""Seeded random expressions over mixed types, and the values that a GPU gives them.

The inputs arrive at run time, so that no compiler folds them. To record the values again, run this
on a machine with a GPU:

    python tests/cpu/random_expressions.py
"""

import json
import random
from pathlib import Path

import numpy as np

import kernlink as kl

RECORDING = Path(__file__).with_name("random_expressions.json")
SEED, COUNT, ROWS = 1, 160, 12

NARROW = ["bool", "i8", "u8", "i16", "u16"]
WIDE = ["i32", "u32", "i64", "u64"]  # in the order in which C++ picks a common type
REALS = ["f32", "f64"]
INTEGERS = NARROW[1:] + WIDE

PRELUDE = """
typedef signed char i8; typedef unsigned char u8; typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
typedef float f32; typedef double f64;

template <class T> __device__ T implicit(T x) { return x; }
template <class T, class U> __device__ T add_to(T x, U y) { return x += y; }
template <class T, class U> __device__ T scale(T x, U y) { return x *= y; }
template <class T, class U> __device__ T shift_left(T x, U y) { return x <<= y; }
template <class T, class U> __device__ T shift_right(T x, U y) { return x >>= y; }

// NaNs differ in their bits, and so are all stored as one.
template <class T> __device__ u64 bits(T x) { return x; }
__device__ u64 bits(f32 x) { return x != x ? ~0u : __float_as_uint(x); }
__device__ u64 bits(f64 x) { return x != x ? ~0ull : __double_as_longlong(x); }

#define KERNEL(name) \\
    extern "C" __global__ void name(u64 *out, const f64 *reals, const i64 *integers)
#define INPUTS \\
    const f64 *r = reals + 5 * threadIdx.x; \\
    const i64 *w = integers + 9 * threadIdx.x; \\
    f32 f = r[0], g = r[1], h = r[2]; f64 d = r[3], e = r[4]; \\
    i8 c = w[0]; u16 s = w[1]; i32 i = w[2]; u32 u = w[3]; i64 l = w[4]; u64 z = w[5]; \\
    i32 n = w[6]; u32 m = w[7]; i64 k = w[8];
#define STORE(at, ...) out[(at) * blockDim.x + threadIdx.x] = bits(__VA_ARGS__);
"""
REAL_INPUTS = {"f": "f32", "g": "f32", "h": "f32", "d": "f64", "e": "f64"}
INTEGER_INPUTS = {"c": "i8", "s": "u16", "i": "i32", "u": "u32", "l": "i64", "z": "u64"}
COUNTS = ["n", "m", "k"]

EDGES = [0.0, 0.75, 1.0, 2.5, 127.5, 128, 255.5, 256, 300, 32768, 65535.5, 70000, 1e-40, 1e10, 1e20]
EDGES += [2**31 - 128, 2**31 - 0.5, 2**31, 2**31 + 0.5, 2**31 + 1, 2**32 - 0.5, 2**32, 2**63, 2**64]
EDGES += [3e9, 1e19, 1e38, float("inf"), float("nan"), float("nan")]
SHIFTS = [0, 1, 7, 31, 32, 33, 40, 63, 64, 65, 255, 256, -1, -32, 2**31, 2**32, 2**32 + 3]


class Generator:
    """Each method returns an expression with its type. Signed integers never overflow."""

    def __init__(self, seed):
        self.random = random.Random(seed).random  # the one method that Python keeps stable

    def pick(self, items):
        return list(items)[int(self.random() * len(items))]

    def real_input(self):
        size = self.pick(EDGES) if self.random() < 0.6 else self.random() * self.pick([1, 9, 900])
        return size * self.pick([1, -1])

    def integer_input(self):
        return (
            int(self.random() * 2**53) * 1021 % 2 ** self.pick([4, 15, 33, 63]) * self.pick([1, -1])
        )

    def inputs(self, rows):
        reals = [[self.real_input() for _ in REAL_INPUTS] for _ in range(rows)]
        integers = [
            [self.integer_input() for _ in INTEGER_INPUTS] + [self.pick(SHIFTS) for _ in COUNTS]
            for _ in range(rows)
        ]
        return np.array(reals, np.float64), np.array(integers, np.int64)

    def cast(self, text, to):
        form = self.pick(["({0})({1})", "{0}({1})", "static_cast<{0}>({1})", "implicit<{0}>({1})"])
        return form.format(to, text), to

    def real(self, depth):
        if depth == 0:
            return self.pick(REAL_INPUTS.items())
        kind = self.pick(["leaf", "cast", "cast", "arithmetic", "arithmetic", "call", "mixed"])
        if kind == "leaf":
            return self.real(0)
        if kind == "cast":
            return self.cast(self.pick([self.real, self.integer])(depth - 1)[0], self.pick(REALS))
        a, of_a = self.real(depth - 1)
        if kind == "call":
            return f"{self.pick(['sqrt', 'floor', 'rint', 'round', 'fabs', '-'])}({a})", of_a
        b, of_b = (self.integer if kind == "mixed" else self.real)(depth - 1)
        operator = self.pick("+-*/")
        return f"({a} {operator} {b})", "f64" if "f64" in (of_a, of_b) else "f32"

    def integer(self, depth):
        if depth == 0:
            return self.pick(INTEGER_INPUTS.items())
        kind = self.pick(["cast"] * 4 + ["shift"] * 3 + ["assign", "call", "bits", "compare"])
        if kind == "cast":
            return self.cast(self.real(depth - 1)[0], self.pick(INTEGERS))
        if kind == "call":
            name, result = self.pick(
                [("__float2int_rn", "i32"), ("__double2uint_rd", "u32"), ("llrint", "i64")]
            )
            return f"{name}({self.real(depth - 1)[0]})", result
        if kind == "compare":
            a, b = self.real(depth - 1)[0], self.integer(depth - 1)[0]
            return f"i32({a} {self.pick(['<', '>=', '!='])} {b})", "i32"
        a, of_a = self.integer(depth - 1)
        promoted = of_a if of_a in WIDE else "i32"
        if kind == "assign":
            return f"{self.pick(['add_to', 'scale'])}({a}, {self.real(depth - 1)[0]})", of_a
        if kind == "bits":
            b, of_b = self.integer(depth - 1)
            common = max(promoted, of_b if of_b in WIDE else "i32", key=WIDE.index)
            operator = self.pick("^|&+-*" if common[0] == "u" else "^|&")
            return f"({a} {operator} {b})", common
        if self.random() < 0.3:
            return f"{self.pick(['shift_left', 'shift_right'])}({a}, {self.pick(COUNTS)})", of_a
        return f"({a} {self.pick(['<<', '>>'])} {self.pick(COUNTS)})", promoted

    def expressions(self, count):
        found = {}
        while len(found) < count:
            make = self.pick([self.integer, self.integer, self.real])
            found[make(self.pick([1, 2, 2, 3]))[0]] = None
        return list(found)


def evaluate(expressions, inputs, device, options=("--fmad=false",), prefix="", **settings):
    """The bits of each expression's value for each row of the inputs."""
    per_kernel = 20
    groups = [expressions[at : at + per_kernel] for at in range(0, len(expressions), per_kernel)]
    source = prefix + PRELUDE
    for number, group in enumerate(groups):
        stores = "".join(f"    STORE({at}, {text})\n" for at, text in enumerate(group))
        source += f"KERNEL(group{number}) {{\n    INPUTS\n{stores}}}\n"
    module = kl.compile(source, device=device, options=["-w", *options], **settings)
    arrays = [kl.asarray(array, device=device) for array in inputs]
    values = []
    for number, group in enumerate(groups):
        out = kl.zeros((len(group), len(inputs[0])), "uint64", device)
        module[f"group{number}"][1, len(inputs[0])](out, *arrays)
        values += [" ".join(f"{value:x}" for value in row) for row in out.numpy().tolist()]
    return dict(zip(expressions, values, strict=True))


def sample(device, seed=SEED, count=COUNT, rows=ROWS, **settings):
    generator = Generator(seed)
    return evaluate(generator.expressions(count), generator.inputs(rows), device, **settings)


if __name__ == "__main__":
    RECORDING.write_text(json.dumps(sample("cuda"), indent=0) + "\n")
