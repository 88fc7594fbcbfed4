"""cuRAND's device API gives the same values on the cpu device and on a GPU."""

import functools
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlink as kl

STATES = ["curandState", "Philox", "Mrg"]
STARTS = [(0, 0, 0), (1234, 1, 0), (1234, 70001, 7), (2**64 - 3, 2**51 - 5, 2**64 - 2000)]

# The first two integers from each of STARTS, which the test's run on a GPU confirms.
FIRST = {
    "curandState": [
        [3179217846, 1883133293],
        [3522650202, 3978931785],
        [3529364127, 2942350504],
        [1034396736, 2727078850],
    ],
    "Philox": [
        [1713891541, 3781805453],
        [3507855656, 1392278645],
        [2876254741, 1854051963],
        [1961182785, 1918780757],
    ],
    "Mrg": [
        [545508615, 1368065476],
        [653317650, 2890950871],
        [3537740330, 4097689084],
        [371169937, 1535112293],
    ],
}


@functools.cache
def load(device, check=None):
    kernels = ["integers"] if check else ["integers", "distributions"]
    names = [f"{kernel}<{state}>" for kernel in kernels for state in STATES]
    path = Path(__file__).parent / "kernels/random.cu"
    return kl.load(path, names=names, device=device, check=check)


def integers(module, state, starts):
    out = np.zeros((len(starts), 66), np.uint32)
    states = np.zeros(64 * len(starts), np.int8)
    module[f"integers<{state}>"][1, len(starts)](np.array(starts, np.uint64), out, states)
    return out


@pytest.mark.parametrize("state", STATES)
def test_integers(device, state):
    assert integers(load(device), state, STARTS)[:, :2].tolist() == FIRST[state]


@pytest.mark.parametrize("state", STATES)
def test_jumps_agree_with_steps_and_with_each_other(device, state):
    def moved(subsequences, steps):
        starts = [(seed, at + subsequences, offset + steps) for seed, at, offset in STARTS]
        return integers(load(device), state, starts)

    out = moved(0, 0)
    for steps in 1, 2, 3, 4, 63:
        assert_array_equal(moved(0, steps)[:, 0], out[:, steps])
    assert_array_equal(moved(0, 1065)[:, 0], out[:, 64])
    assert_array_equal(moved(1, 1066)[:, 0], out[:, 65])


def test_check_accepts_the_jumps_and_sees_a_short_array_of_states():
    module = load("cpu", check=True)
    for state in STATES:
        assert integers(module, state, STARTS)[:, :2].tolist() == FIRST[state]
    starts, out = np.array(STARTS, np.uint64), np.zeros((4, 66), np.uint32)
    with pytest.raises(kl.DeviceError, match=r"thread \(3, 0, 0\).*outside argument 3"):
        module["integers<curandState>"][1, 4](starts, out, np.zeros(3 * 48, np.int8))


def expected_distributions(state, words):
    """What the kernel `distributions` makes of a generator's integers."""
    words = iter(words)

    def uniform():
        return (next(words) + 0.5) / 2**32

    def precise():
        return uniform() if state == "Mrg" else ((next(words) ^ next(words) << 21) + 0.5) / 2**53

    def normals(draw):
        radius, angle = math.sqrt(-2 * math.log(draw())), 2 * math.pi * draw()
        return [radius * math.sin(angle), radius * math.cos(angle)]

    def log_normals(values):
        return [math.exp(0.5 + 0.25 * value) for value in values]

    out = [uniform(), uniform() if state == "Philox" else precise()]
    single, double = normals(uniform), normals(precise)
    out += [single[0], double[0], single[1]]
    out += log_normals([normals(uniform)[0], *normals(precise)])  # a spare ignores new parameters
    out += normals(uniform) + normals(precise) + log_normals(normals(uniform) + normals(precise))
    count, product = 0, math.exp(3)
    while (product := product * uniform()) > 1:
        count += 1
    out.append(count)
    if state == "Philox":
        out += [next(words) for _ in range(4)] + [uniform() for _ in range(4)]
        out += [precise(), precise(), *normals(uniform), *normals(uniform)]
        out += log_normals(normals(uniform) + normals(uniform))
        out += [int(1e4 + 100 * value + 0.5) for value in normals(precise) + normals(precise)]
    return out + [0] * (40 - len(out))


@pytest.mark.parametrize("state", STATES)
def test_distributions(device, state):
    out = np.zeros((len(STARTS), 40))
    load(device)[f"distributions<{state}>"][1, len(STARTS)](np.array(STARTS, np.uint64), out)
    words = integers(load(device), state, STARTS)[:, :64].tolist()
    assert_allclose(out, [expected_distributions(state, row) for row in words], 0, 5e-6)


@pytest.mark.parametrize("mean", [0.5, 63, 64, 777.7, 4000, 4001])
def test_poisson_has_its_mean_and_variance(device, mean):
    out = np.zeros(1 << 15, np.uint32)
    load(device)["poisson"][out.size // 256, 256](mean, out)
    assert abs(out.mean() - mean) < 4 * math.sqrt(mean / out.size)
    assert out.var() == pytest.approx(mean, rel=0.04)
