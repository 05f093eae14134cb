"""One call to each of the toolkit's libraries that the node has. Each is a variant for %check."""

import json
import os
from ctypes import CDLL, byref, c_float, c_int, c_size_t, c_uint, c_void_p

cuda = CDLL("libcuda.so.1")
TOOLKIT = os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/lib64/"


class Unsupported(Exception):
    pass


def call(function, *arguments):
    if result := function(*arguments):
        raise RuntimeError(f"{function.__name__} returned {result}")


def answer(function, *arguments, kind=c_int):
    call(function, byref(value := kind()), *arguments)
    return value


def installed(name, versions, part, to_major):
    """`part` of its version, plus `to_major`, is the major version of its CUDA."""
    for path in (f"{folder}lib{name}.so.{n}" for folder in ("", TOOLKIT) for n in versions):
        try:
            library = CDLL(path)
        except OSError:
            continue
        call(getattr(library, f"{name}GetProperty"), part, byref(number := c_int()))
        major, driver = number.value + to_major, answer(cuda.cuDriverGetVersion).value // 1000
        sm = tuple(answer(cuda.cuDeviceGetAttribute, which, 0).value for which in (75, 76))
        if major > driver or (sm < (7, 5) if major > 12 else sm > (9, 0)):
            raise Unsupported(f"{name} is of CUDA {major}, which may not suit this driver or GPU")
        return library
    raise Unsupported(f"{name} is not installed")


def read(address, kind, count):
    call(cuda.cuMemcpyDtoH_v2, values := (kind * count)(), address, c_size_t(4 * count))
    return list(values)


def cublas(given, out):
    library = installed("cublas", (13, 12, 11), 0, 0)
    handle = answer(library.cublasCreate_v2, kind=c_void_p)
    one, zero, second = byref(c_float(1)), byref(c_float(0)), c_void_p(given.value + 16)
    call(library.cublasSgemm_v2, handle, 0, 0, 2, 2, 2, one, given, 2, second, 2, zero, out, 2)
    return read(out, c_float, 4) == [23, 34, 31, 46]


def cufft(given, out):
    library, complex_to_complex, forward = installed("cufft", (12, 11, 10), 0, 1), 0x29, -1
    plan = answer(library.cufftPlan1d, 4, complex_to_complex, 1)
    call(library.cufftExecC2C, plan, given, out, forward)
    return read(out, c_float, 8) == [16, 20, -8, 0, -4, -4, 0, -8]


def curand(_, out):
    library, philox, on_host = installed("curand", (10,), 1, 9), 161, (c_uint * 8)()
    makers = library.curandCreateGenerator, library.curandCreateGeneratorHost
    for make, target in zip(makers, (out, on_host)):
        call(library.curandGenerate, answer(make, philox, kind=c_void_p), target, c_size_t(8))
    return read(out, c_uint, 8) == list(on_host)


call(cuda.cuInit, 0)
call(cuda.cuCtxSetCurrent, answer(cuda.cuDevicePrimaryCtxRetain, 0, kind=c_void_p))
buffers = [answer(cuda.cuMemAlloc_v2, c_size_t(32), kind=c_void_p) for _ in range(2)]
call(cuda.cuMemcpyHtoD_v2, buffers[0], (c_float * 8)(*range(1, 9)), c_size_t(32))
for check in (cublas, cufft, curand):
    header, line = {"program": {"library": check.__name__}}, ""
    try:
        line = f"the result is {'right' if check(*buffers) else 'wrong'}"
    except Unsupported as lack:
        header["outcome"] = {"reason": {"status": "unsupported", "cause": str(lack)}}
    except RuntimeError as error:
        line = str(error)
    print(f"=== variant {json.dumps(header)}\n{line}")
