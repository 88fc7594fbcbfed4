/* All that is here, but for CUDA. */
// Stands for torch/torch.h
// Stands for torch/extension.h torch/python.h torch/csrc/utils/pybind.h torch/csrc/Exceptions.h
// Stands for pybind11/pybind11.h pybind11/stl.h pybind11/pytypes.h pybind11/cast.h
// Stands for pybind11/functional.h pybind11/complex.h pybind11/operators.h pybind11/stl_bind.h
#ifndef KL_TORCH_PYTHON_H
#define KL_TORCH_PYTHON_H

#include "aten.h"

#if KL_TORCH_MAY_USE(PYBIND11_MODULE) || KL_TORCH_MAY_USE(pybind11) || KL_TORCH_MAY_USE(py)
#include "module.h"
#endif

#define PYBIND11_VERSION_MAJOR 3
#define PYBIND11_VERSION_MINOR 0
#define PYBIND11_VERSION_PATCH 1
#define PYBIND11_VERSION_HEX 0x030001F0

#if (KL_TORCH_SHOWS(PyObject) || KL_TORCH_SHOWS(PY_MAJOR_VERSION) ||                               \
     KL_TORCH_SHOWS(PY_MINOR_VERSION) || KL_TORCH_SHOWS(PY_VERSION_HEX)) &&                        \
    __has_include(<Python.h>)
#include <Python.h>
#endif

#endif
