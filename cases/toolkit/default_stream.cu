// Says which stream a launch and a synchronous copy use when they name none. Nothing is timed:
// while a blocking stream is capturing, any use of the legacy stream is refused.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>

namespace {

__device__ int word;

__global__ void store_one() { word = 1; }

void require(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::printf("%s\n", cudaGetErrorName(result));
  std::exit(1);
}

cudaError_t launch() {
  store_one<<<1, 1>>>();
  return cudaGetLastError();
}

cudaError_t copy() {
  void* address = nullptr;
  require(cudaGetSymbolAddress(&address, word));
  int value = 0;
  return cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost);
}

const char* stream_used_by(cudaError_t (*work)()) {
  require(work());  // loads whatever it needs
  cudaStream_t blocking = nullptr;
  require(cudaStreamCreate(&blocking));
  require(cudaStreamBeginCapture(blocking, cudaStreamCaptureModeRelaxed));
  const cudaError_t result = work();
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(blocking, &graph) == cudaSuccess) require(cudaGraphDestroy(graph));
  cudaGetLastError();  // a refusal spoils the capture
  require(cudaStreamDestroy(blocking));
  if (result == cudaErrorStreamCaptureImplicit) return "legacy";
  require(result);
  return "per-thread";
}

void report(const char* thread) {
  std::printf("%s thread: launch %s\n", thread, stream_used_by(launch));
  std::printf("%s thread: copy %s\n", thread, stream_used_by(copy));
}

void* second_thread(void*) {
  report("second");
  return nullptr;
}

}  // namespace

int main() {
  report("main");
  pthread_t second{};
  return pthread_create(&second, nullptr, second_thread, nullptr) || pthread_join(second, nullptr);
}
