// The miscompile of unpack-after-widen.test, from plain C++. Built with `nvcc -arch=sm_90`, it
// exits with 1 if the result is wrong. With `-Xptxas -O0` it is right.
#include <cuda_fp16.h>

#include <cstdio>
#include <cstring>

__global__ void compute(unsigned* out, const unsigned* in) {
  const int wide = *reinterpret_cast<const unsigned short*>(in);
  __half2 halves;
  memcpy(&halves, &wide, 4);
  *reinterpret_cast<unsigned short*>(out) = __half_as_ushort(__high2half(halves));
}

int main() {
  unsigned* words = nullptr;
  if (cudaMallocHost(&words, 16) != cudaSuccess) return 2;
  words[0] = 0;
  words[2] = 0x1234;
  compute<<<1, 1>>>(words, words + 2);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 2;
  const unsigned right = 0;
  std::printf("%#x, and right is %#x\n", words[0], right);
  return words[0] == right ? 0 : 1;
}
