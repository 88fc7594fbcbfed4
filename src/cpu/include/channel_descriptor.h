/* The functions that describe the format of a texture's elements. */
#pragma once
#include "cuda_runtime.h"
