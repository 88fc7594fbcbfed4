"""Blur an image with the kernel in convolution.cu, and check the result against NumPy."""

from pathlib import Path

import numpy as np

import kernlink as kl

SIZE = 5
ROWS, COLUMNS = 480, 640


def main() -> None:
    y, x = np.mgrid[:ROWS, :COLUMNS]
    image = ((x // 40 + y // 40) % 2 + np.hypot(x, y) / 800).astype(np.float32)
    bell = np.exp(-(np.linspace(-2, 2, SIZE) ** 2) / 2)
    weights = (np.outer(bell, bell) / bell.sum() ** 2).astype(np.float32)
    out = np.empty((ROWS - SIZE + 1, COLUMNS - SIZE + 1), np.float32)

    module = kl.load(Path(__file__).with_suffix(".cu"))
    convolve = module[f"convolve<{SIZE}>"]
    # Sizes are (x, y), so columns come first. On a GPU, NumPy arrays are copied in and back.
    convolve.over((COLUMNS, ROWS), block=(16, 16))(image, weights, out, ROWS, COLUMNS)

    windows = np.lib.stride_tricks.sliding_window_view(image, (SIZE, SIZE))
    expected = np.einsum("rcyx,yx->rc", windows, weights, dtype=np.float64)
    np.testing.assert_allclose(out, expected, atol=1e-5)
    where = "CPU" if module.device == "cpu" else "GPU"
    print(f"{convolve.name} blurred a {COLUMNS} x {ROWS} image on the {where}.")
    print(f"It agrees with NumPy to within {np.abs(out - expected).max():.1e}.")


if __name__ == "__main__":
    main()
