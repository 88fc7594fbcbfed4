"""CuPy's and PyCUDA's objects that are no arrays: untyped memory, textures and streams."""

import ctypes
import gc
import types
import weakref

import numpy as np
import pytest
from fake_arrays import DEVICE_MEMORY, STREAM_OF_GPU_1, fake_cupy
from helpers import refused

import kernlink as kl

SOURCE = """
struct Pair { int key; double value; };
__global__ void scale(float *x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= 2; }
__global__ void any(Pair *, float4 *, void *, const char *, float (*)[3], double **) {}
__global__ void fetch(cudaTextureObject_t t, float *out) {
    out[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x);
}
__global__ void store(cudaSurfaceObject_t s) { surf2Dwrite(7.0f, s, 4 * threadIdx.x, 0); }
template <class T> __global__ void copy(const T *from, T *to) { *to = *from; }
template <class T> __global__ void fill(T *to, double value) { *to = value; }
"""
GIVEN = 0xC00000
fake = pytest.mark.own_process(fake_driver=True)


# These have the modules, names and attributes of the real classes.
class MemoryPointer:
    __module__ = "cupy.cuda.memory"

    def __init__(self, driver, offset=0, size=256):
        start = driver.fake_allocate(256, 1, DEVICE_MEMORY)
        self.mem = types.SimpleNamespace(ptr=start, size=size)
        self.ptr, self.device_id = start + offset, 1


class TextureObject:
    __module__ = "cupy.cuda.texture"
    ptr = 0x55


class DeviceAllocation:
    __module__ = "pycuda._driver"

    def __init__(self, address):
        self.address = address

    def __index__(self):
        return self.address


class PooledDeviceAllocation(DeviceAllocation):
    __module__ = "pycuda._driver"

    def __len__(self):
        return 40


class Stream:
    __module__ = "pycuda._driver"
    handle = GIVEN


@pytest.fixture
def ndarray(driver):
    return driver and fake_cupy(driver)


def last_launch(driver):
    """The watched parameters of the last launch, its GPU and its stream."""
    log = driver.take_log()
    words = [line for line in log if line.startswith("launch")][-1].split()
    params = [int(line.split()[1], 0) for line in log if line.startswith("param")]
    return params, int(words[2]), int(words[-1], 0)


def assert_kept_while_busy(driver, launch, argument):
    """Takes a list of the argument, so that it has the only reference."""
    alive = weakref.ref(argument[0])
    driver.fake_set_busy(1)
    launch(argument.pop())
    gc.collect()
    assert alive()
    driver.fake_set_busy(0)
    kl.synchronize()
    assert not alive()


@fake
def test_cupys_memory_brings_its_gpu_and_stream_to_any_pointer(driver, ndarray):
    module, memory = kl.compile(SOURCE), MemoryPointer(driver, offset=16)
    driver.fake_watch_params(b"\x08")
    module["any"][1, 1](*[memory] * 6)
    assert last_launch(driver) == ([memory.ptr], 1, STREAM_OF_GPU_1)
    with kl.Graph() as graph:
        module["scale"][1, 1](memory, 1)
    driver.take_log()
    graph.replay()
    assert f"{STREAM_OF_GPU_1:#x}" in " ".join(driver.take_log())
    launch = module["scale"][1, 1, 0, GIVEN]
    assert_kept_while_busy(driver, lambda x: launch(x, 1), [MemoryPointer(driver)])


@fake
def test_untyped_memory_has_an_extent(driver, ndarray):
    start = driver.fake_allocate(256, 1, DEVICE_MEMORY)
    launch = kl.compile(SOURCE)["scale"][1, 1]
    for memory, count in [  # each is misaligned, so that a message shows it
        (MemoryPointer(driver, offset=2, size=102), 25),
        (MemoryPointer(driver, offset=2, size=0), 63),
        (DeviceAllocation(start + 130), 31),
        (PooledDeviceAllocation(start + 2), 10),
    ]:
        with refused("align", f"({count},)"):
            launch(memory, 1)
    with refused("argument 1", "no memory that the driver knows", "do not free"):
        launch(DeviceAllocation(0x10000), 1)
    with refused("argument 2", "untyped memory"):
        launch(None, DeviceAllocation(start))


@fake
def test_untyped_memory_chooses_no_type(driver, ndarray):
    copy, memory = kl.compile(SOURCE)["copy"][1, 1], MemoryPointer(driver)
    copy(memory, ndarray("float64"))
    with refused("nothing tells its template argument", "MemoryPointer"):
        copy(memory, memory)
    with refused("untyped memory", "cupy.ndarray(shape, dtype, memory)"):
        kl.math.exp(memory)
    with refused("cpu device"):
        kl.compile(SOURCE, device="cpu")["scale"][1, 1](memory, 1)


@fake
def test_pycudas_memory_brings_its_context_and_takes_its_stream(driver):
    context, address = ctypes.c_void_p(), ctypes.c_void_p()
    assert not driver.cuInit(0) and not driver.cuCtxCreate_v2(ctypes.byref(context), 0, 1)
    assert not driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(64))
    assert not driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    launch = kl.compile(SOURCE)["scale"][1, 1, 0, Stream()]
    launch(DeviceAllocation(address.value), 1)
    log = driver.take_log()
    at = next(i for i, line in enumerate(log) if line.startswith("launch on 1"))
    assert log[at - 1].startswith("in context") and log[at].endswith(f"{GIVEN:#x}")
    assert [line for line in log if "follows" in line] == [f"stream {GIVEN:#x} follows 0"]
    assert_kept_while_busy(driver, lambda x: launch(x, 1), [DeviceAllocation(address.value)])


@fake
def test_a_texture_is_its_handle_and_is_kept(driver, ndarray):
    module = kl.compile(SOURCE, device="cuda:1")
    driver.fake_watch_params(b"\x08")
    module["store"][1, 1](TextureObject())
    assert last_launch(driver) == ([0x55], 1, STREAM_OF_GPU_1)
    assert_kept_while_busy(driver, module["store"][1, 1], [TextureObject()])

    texture = TextureObject()
    alive = weakref.ref(texture)
    with kl.Graph() as graph:
        module["fetch"][1, 1](texture, ndarray())
    del texture
    graph.replay()
    assert alive()
    del graph
    kl.synchronize()
    assert not alive()
    kl.elementwise("uint64 t", "float y", "y = tex1Dfetch<float>(t, i)")(
        TextureObject(), out=ndarray()
    )


@fake
def test_a_texture_is_refused_elsewhere(driver, ndarray):
    module, texture = kl.compile(SOURCE), TextureObject()
    for name, args in [("scale", (texture, 1)), ("scale", (None, texture))]:
        with refused("TextureObject", "cudaTextureObject_t"):
            module[name][1, 1](*args)
    with refused("TextureObject", "cudaTextureObject_t"):
        module["fill"][1, 1](ndarray(), texture)
    with refused("only to a launch on a GPU"):
        kl.compile(SOURCE, device="cpu")["fetch"][1, 1](texture, None)


# The real ones


@pytest.mark.gpu
def test_cupys_real_memory(cupy):
    scale = kl.compile(SOURCE)["scale"]
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.ones(8, "float32")
        scale[1, 8](x.data + 16, 4)
        assert x.tolist() == [1] * 4 + [2] * 4
        unsized = cupy.cuda.UnownedMemory(x.data.ptr, 0, x)
        scale[1, 8](cupy.cuda.MemoryPointer(unsized, 0), 1)
        assert x[0] == 2


@pytest.mark.gpu
def test_cupys_real_textures_and_surfaces(cupy):
    texture, runtime, module = cupy.cuda.texture, cupy.cuda.runtime, kl.compile(SOURCE)
    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    x, out = cupy.arange(8, dtype="float32"), cupy.zeros(8, "float32")
    linear = texture.ResourceDescriptor(
        runtime.cudaResourceTypeLinear, arr=x, chDesc=channel, sizeInBytes=x.nbytes
    )
    how = texture.TextureDescriptor(readMode=runtime.cudaReadModeElementType)
    module["fetch"][1, 8](texture.TextureObject(linear, how), out)
    assert out.tolist() == list(range(8))

    array = texture.CUDAarray(channel, 8, 1, flags=runtime.cudaArraySurfaceLoadStore)
    resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)
    module["store"][1, 8](texture.SurfaceObject(resource))
    array.copy_to(out.reshape(1, 8))
    assert out.tolist() == [7] * 8


@pytest.mark.gpu
@pytest.mark.own_process
def test_pycudas_real_memory_and_stream():
    cuda, tools = (pytest.importorskip(f"pycuda.{name}") for name in ["driver", "tools"])
    pytest.importorskip("pycuda.autoinit")
    scale, stream, pool = kl.compile(SOURCE)["scale"], cuda.Stream(), tools.DeviceMemoryPool()
    for memory in [cuda.mem_alloc(32), pool.allocate(32)]:
        x = np.ones(8, "float32")
        cuda.memcpy_htod(memory, x)
        scale[1, 8, 0, stream](memory, 8)
        stream.synchronize()
        cuda.memcpy_dtoh(x, memory)
        assert (x == 2).all()
    freed = cuda.mem_alloc(1 << 24)
    freed.free()
    with refused("no memory that the driver knows"):
        scale[1, 8](freed, 8)
    kl.synchronize()
