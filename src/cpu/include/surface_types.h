/* The types of surface objects. */
#pragma once
#include "texture_types.h"
