/* The functions that make vectors, such as make_float4. */
#pragma once
#include "kl_vectors.h"
