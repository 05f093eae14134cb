// One kernel for each built-in type, and some for structs. nvcc decides their parameters' layout.
#include <cstring>

// Toolkits before 13.0 lack the four-lane types that state their alignment.
#if CUDART_VERSION < 13000
#define FOUR_LANES(element, name) \
  using name##_16a = name;        \
  struct alignas(32) name##_32a { \
    element x, y, z, w;           \
  };
FOUR_LANES(long, long4)
FOUR_LANES(unsigned long, ulong4)
FOUR_LANES(long long, longlong4)
FOUR_LANES(unsigned long long, ulonglong4)
FOUR_LANES(double, double4)
#endif

// Writes the bytes of `before`, `value` and `after` end to end.
#define ECHO(name, Type)                                                                   \
  extern "C" __global__ void echo_##name(char* out, char before, Type value, char after) { \
    out[0] = before;                                                                       \
    memcpy(out + 1, &value, sizeof value);                                                 \
    out[1 + sizeof value] = after;                                                         \
  }
#define VECTORS(base) \
  ECHO(base##1, base##1) ECHO(base##2, base##2) ECHO(base##3, base##3) ECHO(base##4, base##4)
#define WIDE_VECTORS(base) \
  VECTORS(base) ECHO(base##4_16a, base##4_16a) ECHO(base##4_32a, base##4_32a)

ECHO(char, signed char)
ECHO(short, short)
ECHO(int, int)
ECHO(long, long)
ECHO(longlong, long long)
ECHO(float, float)
ECHO(double, double)
ECHO(pointer, void*)
ECHO(dim3, dim3)
VECTORS(char)
VECTORS(uchar)
VECTORS(short)
VECTORS(ushort)
VECTORS(int)
VECTORS(uint)
VECTORS(float)
WIDE_VECTORS(long)
WIDE_VECTORS(ulong)
WIDE_VECTORS(longlong)
WIDE_VECTORS(ulonglong)
WIDE_VECTORS(double)

struct FloatThenFloat4 {
  float first;
  float4 second;
};

struct ThreeLanes {
  char first;
  short3 second;
  int3 third;
  char last;
};

struct Nested {
  char first;
  struct {
    int2 pair;
    char tail;
  } inner;
  char2 pairs[2];
  double last;
};

template <class... Fields>
__device__ void store(int* out, Fields... fields) {
  ((*out++ = static_cast<int>(fields)), ...);
}

// Field by field, since padding has no value to compare.
extern "C" __global__ void fields(int* out, char before, FloatThenFloat4 a, ThreeLanes b, Nested c,
                                  char after) {
  store(out, before, a.first, a.second.x, a.second.w, b.first, b.second.x, b.second.z, b.third.x,
        b.third.z, b.last, c.first, c.inner.pair.x, c.inner.pair.y, c.inner.tail, c.pairs[0].x,
        c.pairs[1].y, c.last, after);
}
