"""Diffuses heat with CuPy: its own kernel, two streams, an FFT, and managed and pooled memory."""

import cupy
import cupyx
import numpy as np

relax = cupy.RawKernel(
    """extern "C" __global__ void relax(const float* old, float* next, int size) {
         int i = blockIdx.x * blockDim.x + threadIdx.x;
         next[i] = (old[(i + size - 1) % size] + old[i] + old[(i + 1) % size]) / 3;
       }""",
    "relax",
)
SIZE = 1 << 16
start = cupyx.empty_pinned(SIZE, "f")
start[:] = np.arange(SIZE) % 97
work, watch = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)

for allocator in (cupy.cuda.MemoryPool().malloc, cupy.cuda.malloc_async, cupy.cuda.malloc_managed):
    with cupy.cuda.using_allocator(allocator), work:
        old, new = cupy.asarray(start), cupy.zeros(SIZE, "f")
        for _ in range(20):
            relax((SIZE // 256,), (256,), (old, new, np.int32(SIZE)))
            old, new = new, old
        watch.wait_event(work.record())
        with watch:
            strongest = abs(cupy.fft.rfft(old))[1:].argmax()
            print(f"hottest {float(old.max()):.3f}, strongest wave {int(strongest)}")
