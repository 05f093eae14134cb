// The miscompile of rem-after-abs.test, from plain C++. Built with `nvcc -arch=sm_90`, it
// exits with 1 if the result is wrong. With `-Xptxas -O0` it is right.
#include <cstdio>

__global__ void compute(unsigned* out, const unsigned* in) {
  const int value = in[0];
  const unsigned size = value < 0 ? 0U - static_cast<unsigned>(value) : value;
  out[0] = static_cast<int>(size) % static_cast<int>(in[1]);
}

int main() {
  unsigned* words = nullptr;
  if (cudaMallocHost(&words, 16) != cudaSuccess) return 2;
  words[0] = 0;
  words[2] = 0x80000000;
  words[3] = 257;
  compute<<<1, 1>>>(words, words + 2);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 2;
  const unsigned right = static_cast<unsigned>((-2147483647 - 1) % 257);
  std::printf("%#x, and right is %#x\n", words[0], right);
  return words[0] == right ? 0 : 1;
}
