/* The vector types, such as float4 and dim3. */
#pragma once
#include "kl_vectors.h"
