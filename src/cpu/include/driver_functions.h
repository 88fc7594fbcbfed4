/* The functions that make extents, positions and pitched pointers. */
#pragma once
#include "driver_types.h"
