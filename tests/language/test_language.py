"""What the runner itself guarantees about gates, threads and errors, on the reference driver."""

import pytest

STORE = "module params/store.ptx\ndevice out u32[1]\n"


def only_case(workspace, text, *flags, **options):
    path = workspace.case(text)
    done = workspace.run(path, "--driver", "reference", "--only=lookup=dlsym", *flags, **options)
    assert done.record, done.stdout
    return done.record.cases[0].status, done.stdout


def order_case(subject, expected):
    return f"""
        stream s non-blocking
        hold s
        submit kernel on {subject} as second
        probe second
        release
        # CHECK: second {expected}
    """


@pytest.mark.parametrize(
    ("subject", "expected", "status"),
    [
        ("s", "waited", "pass"),
        ("s", "overtook", "fail"),
        ("default", "overtook", "pass"),
        ("default", "waited", "fail"),
    ],
)
def test_a_probe_tells_waiting_from_overtaking(workspace, subject, expected, status):
    assert only_case(workspace, order_case(subject, expected), "--only=stream=null")[0] == status


def test_waiting_is_no_pass_where_nothing_could_have_overtaken(workspace):
    status, output = only_case(workspace, order_case("s", "waited"), "--personality=serial")
    assert (status, "streams hold each other up" in output) == ("inconclusive", True)


def test_blocking_launches_make_a_probe_inconclusive_and_say_why(workspace):
    blocking = {"CUDA_LAUNCH_BLOCKING": "1"}
    status, output = only_case(workspace, order_case("s", "waited"), env=blocking)
    assert (status, "CUDA_LAUNCH_BLOCKING" in output) == ("inconclusive", True)


def test_an_undecided_probe_waives_no_other_line(workspace):
    text = order_case("s", "waited") + "device x u8 = 1\nprint x\n# CHECK: x = 2\n"
    assert only_case(workspace, text, "--personality=serial")[0] == "fail"


def test_a_call_that_blocks_behind_a_gate_ends_the_variant_without_a_pass(workspace):
    text = STORE + "hold default\nsynchronize default\nrelease\nprint out\n# CHECK: out = poison\n"
    status, output = only_case(workspace, text, "--only=stream=null")
    assert status == "inconclusive"
    assert "blocked while a gate was shut" in output


@pytest.mark.parametrize(
    ("statement", "expected", "status"),
    [
        ("try cuEventQuery(e)", "cuEventQuery: NOT_READY", "inconclusive"),
        ("try cuEventQuery(e)", "cuEventQuery: INVALID_HANDLE", "fail"),
        ("fails asking cuEventQuery(e)", "cuEventQuery: failed", "inconclusive"),
        ("whether answer == 1", "answer == 1: yes", "inconclusive"),
        ("print answer", "answer = 1", "inconclusive"),
    ],
)
def test_an_answer_that_needs_a_shut_gate_is_no_failure_once_it_has_been_opened(
    workspace, statement, expected, status
):
    text = "event e\nhold default\nrecord e\nsynchronize default\ncuDriverGetVersion(&answer)\n"
    text += f"{statement}\nrelease\n# CHECK: {expected}\n"
    assert only_case(workspace, text, "--only=stream=null", "--only=lookup=dlsym")[0] == status


def test_a_call_returns_past_no_gate_once_a_blocked_one_has_opened_them(workspace):
    text = "hold default\nwatch synchronize default\nwatch synchronize default\n"
    text += "# CHECK: synchronize blocked\n# CHECK: synchronize returned\n"
    status, output = only_case(workspace, text, "--only=stream=null")
    assert (status, "the gates had been opened" in output) == ("inconclusive", True)


def test_an_expired_spin_cannot_be_expected(workspace):
    text = "device status u32 = 2\nspin status\n# CHECK: status expired\n"
    assert only_case(workspace, text)[0] == "inconclusive"


def test_an_unexpected_error_fails_whatever_the_check_lines_say(workspace):
    text = STORE + "print out\nthread t: launch store(out, u32 1) with both\n# CHECK: {{.*}}\n"
    status, output = only_case(workspace, text)
    assert (status, "INVALID_VALUE" in output, "line 6" in output) == ("fail", True, True)


def test_a_variant_does_not_inherit_the_last_ones_output(workspace):
    text = STORE + "print out\nlaunch store(out, u32 1)\n# CHECK: out = poison\n"
    assert only_case(workspace, text)[0] == "pass"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("release", "no stream is held"),
        ("submit kernel as w\nprobe w", "shows nothing unless a stream is held"),
        ('only args in extr because "x"', "did you mean 'extra'?"),
        ("device a u8[2]\npinned b u8[3]\ncopy a to b", "'b' has 3 bytes and 'a' has 2"),
        ("submit cuMemcpyDtoH on legacy", "takes no stream"),
        ("module none.ptx", "no PTX file 'none.ptx'"),
    ],
)
def test_lint_refuses_a_case_that_cannot_mean_anything(workspace, text, cause):
    done = workspace.cuconform("lint", workspace.case(text + "\n# CHECK: x\n"))
    assert (done.returncode, cause in done.stdout) == (2, True), done.stdout


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \t\n").replace("    ", "\t"),
        lambda text: text.rstrip(),
    ],
)
def test_a_case_and_its_ptx_read_the_same_however_they_were_saved(workspace, save):
    workspace.cuconform("new", "größe 1/a.test")
    for path in (workspace.folder / "größe 1").iterdir():
        comment = "// Größe\n" if path.suffix == ".ptx" else "# Größe\n"
        path.write_bytes(save(comment + path.read_text()).encode())
    done = workspace.run("größe 1", "--driver", "reference")
    assert (done.returncode, done.record.cases[0].variants) == (0, 108), done.stdout


@pytest.mark.parametrize(("turns", "status"), [(1, "fail"), (20_000, "pass")])
def test_a_wait_by_polling_allows_for_what_a_loop_may_have_queued(workspace, turns, status):
    text = f"""
        module sync/nap.ptx
        mapped woke u32[1]
        loop {turns}
          cuDriverGetVersion(&version)
        end
        launch nap(woke, u64 1500000000)
        drain default
        print woke
        # CHECK: woke = 1
    """
    flags = "--only=stream=null", "--only=args=params", "--timeout-scale=0.3"
    result, output = only_case(workspace, text, *flags)
    assert (result, "stayed busy" in output) == (status, status == "fail")
