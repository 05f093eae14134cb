"""The launch verbs refuse what a route cannot do, and leave nothing behind for the next case."""

import pytest

STORE = "module params/store.ptx\ndevice out u32[1]\n"
SHARED = "module launch/shared.ptx\n"
ONE_VARIANT = ("--driver=reference", "--only=lookup=dlsym", "--only=stream=null")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("launch store(out, u32 1) via kernel cluster 2", "needs the route ex, graph or capture"),
        ("launch store(out, u32 1) cooperative", "needs the route ex, graph or capture"),
        ("launch store(out, u32 1) via graph attributes padded", "needs the route ex or capture"),
        ("launch store(out, u32 1) via graph captured", "'captured' needs the route"),
        ("launch store(out, u32 1) full grid 2", "'full' chooses the grid"),
        ("parameters stor", "did you mean 'store'"),
        ("limit store shared = 2147483648", "31 bits"),
        ("global count u32[1]", "needs a module that has variables"),
        ("module launch/counter.ptx\nglobal count u32[2]", "4 bytes, not 8"),
    ],
)
def test_a_mistake_is_named(workspace, statement, message):
    done = workspace.run(workspace.case(f"{STORE}{statement}\n# CHECK: x"), *ONE_VARIANT)
    assert done.returncode != 0
    assert message in " ".join(done.stdout.split())


def test_a_changed_limit_ends_with_its_variant(workspace):
    text = f"""{SHARED}
        vary bytes in 100 150
        limit use_shared shared
        limit use_shared shared = $bytes
        limit use_shared shared = 200
        # CHECK: use_shared shared = 48128
    """
    case = workspace.run(workspace.case(text), *ONE_VARIANT).record.cases[0]
    assert (case.status, case.variants) == ("pass", 2)
