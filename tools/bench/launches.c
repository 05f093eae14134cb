// Under `watch`, launches an empty kernel two million times through the watcher, at first in turns
// with launches past it. Prints each way's best nanoseconds, and the KiB by which the process grew.
#include <dlfcn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

typedef int Launch(void*, int, int, int, int, int, int, int, void*, void**, void**);
Launch cuLaunchKernel;
int cuInit(int), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*), cuCtxSynchronize();
int cuModuleLoadData(void**, const char*), cuModuleGetFunction(void**, void*, const char*);

int main(int count) {
  void *context, *module, *kernel, *arguments[] = {&count};
  const char* ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.entry k(.param .u32 a) {ret;}";
  Launch* ways[] = {dlsym(dlopen("libcuconform-watched.so", RTLD_LAZY), "cuLaunchKernel"),
                    cuLaunchKernel};
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&kernel, module, "k")) return 1;
  double best[] = {1e18, 1e18};
  struct rusage early, late;
  for (int round = 0; round < 5000; ++round) {
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    for (int i = 0; i < 500; ++i)
      if (ways[round % 2 || round >= 2000](kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0)) return 1;
    clock_gettime(CLOCK_MONOTONIC, &to);  // before the wait, which would hide the host's share
    if (cuCtxSynchronize()) return 1;
    const double took = ((to.tv_sec - from.tv_sec) * 1e9 + (to.tv_nsec - from.tv_nsec)) / 500;
    if (round < 2000 && took < best[round % 2]) best[round % 2] = took;
    getrusage(RUSAGE_SELF, round < 100 ? &early : &late);
  }
  printf("%.0f %.0f %ld\n", best[0], best[1], late.ru_maxrss - early.ru_maxrss);
}
