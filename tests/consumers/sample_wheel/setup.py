"""The samples of tests/extension as one wheel, for tools/test-versions."""

from setuptools import setup

from kernlink.torch import BuildExtension, CppExtension, CUDAExtension

setup(
    name="samples",
    version="1",
    py_modules=[],
    ext_modules=[
        CppExtension("host_sample", ["../../extension/host_sample.cpp"]),
        CUDAExtension("cuda_sample", ["../../extension/cuda_sample.cu"]),
    ],
    cmdclass={"build_ext": BuildExtension},
)
