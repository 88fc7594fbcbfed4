// Prints what the CUDA runtime answers. The argument names the part to run, and PART.txt has what
// that printed on an H200 with CUDA 13.0. To record a part again:
//
//     kernlink run --device cuda conformance.cu -- PART > PART.txt
#include "device.cuh"
#include "graphs.cuh"
#include "launch.cuh"
#include "memory.cuh"
#include "textures.cuh"

#include "unlike_gpu.cuh"

int main(int, char **argv) {
    const struct {
        const char *name;
        void (*run)();
    } parts[] = {
        {"memory", memory::run},
        {"device", device::run},
        {"launch", launch::run},
        {"output", launch::output},
        {"textures", textures::run},
        {"graphs", graphs::run},
        {"address", [] { launch::fault("address"); }},
        {"assert", [] { launch::fault("assert"); }},
        {"trap", [] { launch::fault("trap"); }},
        {"destroyed_handles", unlike_gpu::destroyed_handles},
        {"heap", unlike_gpu::heap},
        {"late_exit", unlike_gpu::late_exit},
    };
    for (auto part : parts)
        if (argv[1] && !strcmp(argv[1], part.name))
            part.run();
}
