"""The cpu device's runtime headers agree with NVIDIA's, and work alone in plain C and C++."""

import re
import subprocess

import pytest
from helpers import ROOT, nvcc_root

INCLUDE = ROOT / "src/cpu/include"
SOURCE = "#include <cuda_runtime_api.h>\n#include <cuda_profiler_api.h>\n"

# CUDA 13 removed these, or changed their parameters, and programs for CUDA 12 still use them.
CHANGED_IN_13 = re.compile(
    r"cudaThread\w+|cudaMem(PrefetchAsync|Advise)(_v2)?|cudaDevAttrCooperativeMultiDeviceLaunch"
)


def compile_text(compiler, language, text, *flags):
    command = [compiler, "-x", language, *flags, "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def list_constants(header, folder):
    """Returns the value of each enumerator and each macro that is a number."""
    macros = compile_text("gcc", "c", SOURCE, "-E", "-dM", f"-I{INCLUDE}")
    names = re.findall(r"#define (cuda\w+) \(?-?\d", macros)
    for body in re.findall(r"\benum \w+ {([^}]*)}", header):
        names += re.findall(r"cuda\w+", body)
    prints = "".join(f'printf("%d\\n", (int){name});' for name in names)
    program = f"{SOURCE}#include <stdio.h>\nint main(void) {{ {prints} }}"
    compile_text("gcc", "c", program, f"-I{INCLUDE}", "-o", folder / "constants")
    values = subprocess.check_output([folder / "constants"], text=True).split()
    return dict(zip(names, values, strict=True))


@pytest.mark.nvcc
def test_constants_and_signatures_are_nvidias(tmp_path):
    header = compile_text("gcc", "c", SOURCE, "-E", "-P", f"-I{INCLUDE}")
    constants = list_constants(header, tmp_path)
    functions = re.findall(r"^([\w *]+?)\s*\b(cuda\w+)(\([^;{]*\));", header, re.M)
    assert constants["cudaErrorAssert"] == "710"
    assert len(constants) > 300
    assert len(functions) > 100

    checks = {name: f"(int){name} == {value}" for name, value in constants.items()}
    for result, name, parameters in functions:
        checks[name] = f"__builtin_types_compatible_p(__typeof__({name}), {result}{parameters})"
    lines = [
        f'_Static_assert({check}, "{name}");'
        for name, check in checks.items()
        if not CHANGED_IN_13.fullmatch(name)
    ]
    flags = ["-fsyntax-only", "-w", f"-I{nvcc_root()}/include"]
    compile_text("gcc", "c", SOURCE + "\n".join(lines), *flags)


PLAIN = """
#include <cuda_runtime.h>

__host__ __device__ static __forceinline__ float4 ones(void) { return make_float4(1, 1, 1, 1); }
__global__ void kernel(float *x);
typedef char vector_alignment[__alignof__(float4) == 16 && __alignof__(short2) == 4 ? 1 : -1];

cudaError_t use(void **memory) {
    struct cudaDeviceProp properties;
    dim3 grid = {1, 1, 1};
    cudaGetDeviceProperties(&properties, 0);
    cudaMalloc(memory, make_cudaExtent(4, 4, 4).width * (size_t)ones().w);
    cudaMemPrefetchAsync(*memory, 4, cudaCpuDeviceId, 0);
    cudaThreadSynchronize();
    return cudaLaunchKernel((const void *)kernel, grid, grid, memory, 0, cudaStreamPerThread);
}
"""


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_works_alone(language, standard):
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{INCLUDE}"]
    compile_text("gcc", language, PLAIN, *flags)


def test_every_declared_function_is_defined(build):
    header = compile_text("gcc", "c", SOURCE, "-E", "-P", f"-I{INCLUDE}")
    declared = set(re.findall(r"^[\w *]+?\s*\b(_*cuda\w+)\([^;{]*\);", header, re.M))
    archive = next(build.glob("lib*/libkernlink_cpu.a"))
    listing = subprocess.check_output(["nm", "--defined-only", archive], text=True)
    assert set(re.findall(r" T (_*cuda\w+)", listing)) == declared
