"""What the programs that tests watch begin with: a context, and a kernel that stores a word."""

import os  # noqa: F401
from ctypes import CDLL, byref, c_size_t, c_uint, c_uint64, c_void_p, cast, pointer

cuda = CDLL("libcuda.so.1")
PTX = b""".version 7.0
.target sm_75
.address_size 64
.entry secret_kernel(.param .u64 out, .param .u32 value) {
  .reg .u64 a; .reg .u32 v;
  ld.param.u64 a, [out]; ld.param.u32 v, [value]; st.global.u32 [a], v; ret;
}"""


def check(result):
    if result:
        raise SystemExit(f"the driver answered {result}")


def made(function, *arguments):
    check(function(byref(handle := c_void_p()), *arguments))
    return handle


check(cuda.cuInit(0))
check(cuda.cuCtxSetCurrent(context := made(cuda.cuDevicePrimaryCtxRetain, 0)))
word = made(cuda.cuMemAlloc_v2, c_size_t(4))


def store(value, times=1):
    kernel = made(cuda.cuModuleGetFunction, made(cuda.cuModuleLoadData, PTX), b"secret_kernel")
    values = pointer(word), pointer(c_uint(value))
    arguments = (c_void_p * 2)(*(cast(each, c_void_p) for each in values))
    for _ in range(times):
        check(cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None))


def load():
    check(cuda.cuMemcpyDtoH_v2(byref(value := c_uint()), word, c_size_t(4)))
    return value.value


def look_up(name, version=12000):
    found = c_void_p()
    check(cuda.cuGetProcAddress_v2(name, byref(found), version, c_uint64(0), None))
    return found.value
