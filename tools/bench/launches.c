// Launches an empty kernel as fast as a driver can. Prints the nanoseconds of a launch in the best
// round, and the KiB by which the process grew after the first. Usage: launches ROUNDS EACH
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

int cuInit(int), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*), cuCtxSynchronize();
int cuModuleLoadData(void**, const char*), cuModuleGetFunction(void**, void*, const char*);
int cuLaunchKernel(void*, int, int, int, int, int, int, int, void*, void**, void**);

int main(int count, char** words) {
  void *context, *module, *kernel, *arguments[] = {&count};
  const char* ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.entry k(.param .u32 a) { ret; }";
  if (count != 3 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&kernel, module, "k")) return 1;
  double best = 1e18;
  struct rusage first, last;
  for (int round = 0, each = atoi(words[2]); round < atoi(words[1]); ++round) {
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    for (int i = 0; i < each; ++i)
      if (cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0)) return 1;
    clock_gettime(CLOCK_MONOTONIC, &to);  // before the wait, which would hide the host's share
    if (cuCtxSynchronize()) return 1;
    const double took = ((to.tv_sec - from.tv_sec) * 1e9 + (to.tv_nsec - from.tv_nsec)) / each;
    best = took < best ? took : best;
    getrusage(RUSAGE_SELF, round == 0 ? &first : &last);
  }
  printf("%.0f %ld\n", best, last.ru_maxrss - first.ru_maxrss);
}
