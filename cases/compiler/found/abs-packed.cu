// The miscompile of abs-packed.test, from plain C++. Built with `nvcc -arch=sm_90`, it
// exits with 1 if the result is wrong. With `-Xptxas -O0` it is right.
#include <cuda_fp16.h>

#include <cstdio>
#include <cstring>

__global__ void compute(unsigned* out, const unsigned* in) {
  const float size = fabsf(__uint_as_float(in[0]));
  __half2 halves;
  memcpy(&halves, &size, 4);
  halves = __habs2(halves);
  memcpy(out, &halves, 4);
}

int main() {
  unsigned* words = nullptr;
  if (cudaMallocHost(&words, 16) != cudaSuccess) return 2;
  words[0] = 0;
  words[2] = 0x3f9caa38;
  compute<<<1, 1>>>(words, words + 2);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 2;
  const unsigned right = 0x3f9c2a38;
  std::printf("%#x, and right is %#x\n", words[0], right);
  return words[0] == right ? 0 : 1;
}
