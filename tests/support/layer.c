// A layer over the reference, with the troubles that LAYER_TROUBLES names. The reference gives it
// every other symbol.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(name) ((int (*)())dlsym(RTLD_NEXT, name))

static int has(const char* trouble) { return strstr(getenv("LAYER_TROUBLES"), trouble) != NULL; }

static int* volatile nowhere;
static volatile int yes = 1;
static pthread_t server;

void* serve_requests(void* unused) {
  if (has("exit")) exit(1);
  *nowhere = 1;
  return unused;
}
void wait_for_reply(void) {
  while (yes) pause();
}
void call_unbound(void) { ((void (*)(void))nowhere)(); }
int call_itself(void) { return yes ? call_itself() + 1 : 0; }
void refuse_loudly(void) { abort(); }
void spoil_stack(void) {
  void** frame = __builtin_frame_address(0);
  frame[0] = frame[1] = (void*)0x4141414141;
  *nowhere = 1;
}

int cuMemsetD8_v2(uint64_t to, unsigned char value, size_t count) {
  if (has("thread")) {  // the crash meets this call, or a later one
    pthread_create(&server, NULL, serve_requests, NULL);
    if (value % 2) pthread_join(server, NULL);
  }
  if (has("hang")) wait_for_reply();
  if (has("jump")) call_unbound();
  if (has("recursion")) call_itself();
  if (has("stack")) spoil_stack();
  if (has("abort")) refuse_loudly();
  if (has("two-ways")) value % 2 ? refuse_loudly() : (void)serve_requests(NULL);
  return NEXT("cuMemsetD8_v2")(to, value, count);
}

// As a remote driver does, it sends mapped memory along with a launch, and a wait brings it back.
static struct {
  void *host, *remote;
  size_t size;
} mirror;

int cuMemHostAlloc(void** host, size_t size, unsigned flags) {
  const int result = NEXT("cuMemHostAlloc")(host, size, flags);
  if (has("mirror")) {
    NEXT("cuMemHostAlloc")(&mirror.remote, size, flags);
    mirror.host = memset(*host, 0, mirror.size = size);
    memset(mirror.remote, 0, size);
  }
  return result;
}

int cuMemHostGetDevicePointer_v2(uint64_t* address, void* host, unsigned flags) {
  return NEXT("cuMemHostGetDevicePointer_v2")(address, host == mirror.host ? mirror.remote : host,
                                              flags);
}

int cuLaunchKernel(void* kernel, unsigned x, unsigned y, unsigned z, unsigned a, unsigned b,
                   unsigned c, unsigned shared, void* stream, void** params, void** extra) {
  if (mirror.size) memcpy(mirror.remote, mirror.host, mirror.size);
  return NEXT("cuLaunchKernel")(kernel, x, y, z, a, b, c, shared, stream, params, extra);
}

int cuCtxSynchronize(void) {
  if (server) pthread_join(server, NULL);
  if (mirror.size) memcpy(mirror.host, mirror.remote, mirror.size);
  const int result = NEXT("cuCtxSynchronize")();
  if (mirror.size) memcpy(mirror.host, mirror.remote, mirror.size);
  return result;
}
