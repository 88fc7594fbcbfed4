/* CUB 2.8 takes both the older operators, such as cub::Max, and the newer, such as cuda::maximum.
 */
#pragma once

#define CUB_VERSION 200800
#define CUB_MAJOR_VERSION 2
#define CUB_MINOR_VERSION 8
#define CUB_SUBMINOR_VERSION 0
