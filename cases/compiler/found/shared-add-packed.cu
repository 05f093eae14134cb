// The miscompile of shared-add-packed.test, from plain C++. Built with `nvcc -arch=sm_90`, it
// exits with 1 if the result is wrong. With `-Xptxas -O0` it is right.
#include <cuda_bf16.h>

#include <cstdio>
#include <cstring>

__global__ void compute(unsigned* out, const unsigned* in) {
  __shared__ __nv_bfloat162 sum;
  const unsigned long long both = *reinterpret_cast<const unsigned long long*>(in);
  const unsigned low = both;
  __nv_bfloat162 value;
  memcpy(&value, &low, 4);
  out[1] = both >> 32;
  sum = value;
  __syncthreads();
  atomicAdd(&sum, value);
  __syncthreads();
  memcpy(out, &sum, 4);
}

int main() {
  unsigned* words = nullptr;
  if (cudaMallocHost(&words, 16) != cudaSuccess) return 2;
  words[0] = 0;
  words[2] = 0x3f803f80;
  words[3] = 0x41004100;
  compute<<<1, 1>>>(words, words + 2);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 2;
  const unsigned right = 0x40004000;
  std::printf("%#x, and right is %#x\n", words[0], right);
  return words[0] == right ? 0 : 1;
}
