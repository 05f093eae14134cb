// A launch and a synchronous copy that name no stream. It is compiled and never run.
__global__ void idle() {}

void use_default_stream(void* to, const void* from) {
  idle<<<1, 1>>>();
  cudaMemcpy(to, from, 1, cudaMemcpyDefault);
}
