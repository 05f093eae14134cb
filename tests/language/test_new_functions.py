"""A case file alone tests a function that no shipped case calls, and the reference lacks."""

import re
import subprocess

import pytest

from cuconform.support import layout
from project_headers import cuda_include

CASES = {
    "cuCoredumpSetAttribute": """
        cuCoredumpSetAttribute(ENABLE_ON_EXCEPTION, u8 1, &n = 1)
        cuCoredumpGetAttribute(ENABLE_ON_EXCEPTION, &on u8, &m = 1)
        print on
        cuCoredumpSetAttribute(FILE, "core.x", &length = 7)
        cuCoredumpGetAttribute(FILE, &path char[16], &room = 16)
        print path
        print room

        # CHECK: on = 1
        # CHECK: path = "core.x"
        # CHECK: room = 7
        """,
    "cuCtxAttach": """
        module params/store.ptx
        device word u32
        cuCtxAttach(&attached, 0)
        whether attached == context
        cuCtxDetach(attached)
        launch store(word, u32 7)
        print word

        # CHECK: attached == context: yes
        # CHECK: word = 7
        """,
    "cuCtxGetExecAffinity": """
        cuDeviceGetAttribute(&all, MULTIPROCESSOR_COUNT, device)
        cuCtxGetExecAffinity(&share, SM_COUNT)
        print share.type
        whether share.param.smCount.val == all

        # CHECK: share.type = SM_COUNT
        # CHECK: share.param.smCount.val == all: yes
        """,
    "cuMulticastGetGranularity": """
        cuMulticastGetGranularity(&least, {numDevices 2, size 2M}, MINIMUM)
        cuMulticastGetGranularity(&best, {numDevices 2, size 2M}, RECOMMENDED)
        whether best >= least
        let rest = best % least
        print rest

        # CHECK: best >= least: yes
        # CHECK: rest = 0
        """,
    "cuDeviceGetLuid": """
        cuDeviceGetLuid(&luid[8], &mask, device)
        print mask

        # CHECK: mask = 1
        """,
}

LAYER = r"""
#include <cuda.h>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#define BROKEN (std::strcmp(std::getenv("BROKEN"), __func__) == 0)
static std::map<int, std::string> settings;
CUresult cuCoredumpSetAttribute(CUcoredumpSettings which, void* value, size_t* size) {
  if (!BROKEN) settings[which].assign(static_cast<char*>(value), *size);
  return CUDA_SUCCESS;
}
CUresult cuCoredumpGetAttribute(CUcoredumpSettings which, void* value, size_t* size) {
  *size = settings[which].copy(static_cast<char*>(value), *size);
  return CUDA_SUCCESS;
}
CUresult cuCtxAttach(CUcontext* context, unsigned) {
  return BROKEN ? CUDA_SUCCESS : cuCtxGetCurrent(context);
}
CUresult cuCtxDetach(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetExecAffinity(CUexecAffinityParam* share, CUexecAffinityType type) {
  int all = 0;
  cuDeviceGetAttribute(&all, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0);
  *share = {type, {{unsigned(all - BROKEN)}}};
  return CUDA_SUCCESS;
}
CUresult cuMulticastGetGranularity(size_t* size, const CUmulticastObjectProp*,
                                   CUmulticastGranularity_flags recommended) {
  *size = size_t(recommended ? 512 + BROKEN : 2) << 20;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetLuid(char* luid, unsigned* mask, CUdevice) {
  std::memset(luid, 1, 8);
  *mask = !BROKEN;
  return CUDA_SUCCESS;
}
"""


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "layer.so"
    command = ["g++", "-shared", "-fPIC", "-I", cuda_include(), "-o", path, "-x", "c++", "-"]
    subprocess.run([*command, "-x", "none", layout.reference()], input=LAYER, text=True, check=True)
    return path


@pytest.mark.parametrize("function", CASES)
def test_a_case_tells_a_working_function_from_a_broken_one(workspace, layer, function):
    assert not any(function in path.read_text() for path in layout.CASES.rglob("*.test"))
    flags = ("--driver", "reference", "--preload", layer, "--only", "lookup=dlsym")
    for broken, status in (("nothing", "pass"), (function, "fail")):
        done = workspace.run(workspace.case(CASES[function]), *flags, env={"BROKEN": broken})
        assert [case.status for case in done.record.cases] == [status], done.stdout


def test_the_pinned_header_gives_functions_that_the_driver_is_too_old_for(workspace):
    pinned = re.search(r"cuda-runtime==(\d+\.\d+)", (layout.ROOT / "pyproject.toml").read_text())
    case = workspace.case("graph g\ncuGraphGetId(g, &id)\nprint id\n# CHECK: id = {{.*}}\n")
    assert f"cuda.h {pinned[1]}." in workspace.cuconform("lint", case).stdout
    done = workspace.cuconform("run", "--driver", "reference", case)
    assert re.search(r"unsupported: .*cuGraphGetId.* 13\.1", done.stdout), done.stdout
