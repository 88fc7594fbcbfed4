/* All the types of the CUDA runtime. */
#pragma once
#include "texture_types.h"
