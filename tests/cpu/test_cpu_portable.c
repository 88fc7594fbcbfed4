/* The device's tests again, with the fibers that processors other than x86-64 and AArch64 use. */
#define KL_PORTABLE_FIBERS

#include "cpu/host/fiber.c"  // NOLINT(bugprone-suspicious-include)
#include "test_cpu_device.c" // NOLINT(bugprone-suspicious-include)
