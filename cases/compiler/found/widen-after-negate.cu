// The miscompile of widen-after-negate.test, from plain C++. Built with `nvcc -arch=sm_90`, it
// exits with 1 if the result is wrong. With `-Xptxas -O0` it is right.
#include <cstdio>

__global__ void compute(unsigned* out, const unsigned* in) {
  const unsigned short value = *reinterpret_cast<const unsigned short*>(in);
  out[0] = static_cast<short>(static_cast<unsigned short>(0U - value));
}

int main() {
  unsigned* words = nullptr;
  if (cudaMallocHost(&words, 16) != cudaSuccess) return 2;
  words[0] = 0;
  words[2] = 0x8000;
  compute<<<1, 1>>>(words, words + 2);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 2;
  const unsigned right = 0xffff8000;
  std::printf("%#x, and right is %#x\n", words[0], right);
  return words[0] == right ? 0 : 1;
}
