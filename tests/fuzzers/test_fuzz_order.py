"""What the happens-before model concludes, and above all what it refuses to."""

import pytest

from cuconform.fuzz.order import History
from cuconform.fuzz.steps import DEFAULT, LEGACY, MEANINGS, PER_THREAD, Cell, Event, Step, Stream
from cuconform.fuzz.streams import StreamProgram

A, B = Stream("blocking", 0), Stream("blocking", 1)
N, M = Stream("non-blocking", 2), Stream("non-blocking", 3)
E = Event(0)
D, HOST = Cell("device", 0), Cell("mapped", 1)


def answer(*steps, spelling="null"):
    """What the last step must print; None if the rules leave the program open."""
    history = History(MEANINGS[spelling]).replay(steps)
    return history.outcomes[-1].answer if history else None


def probed(stream, thread="main"):
    return Step("submit", stream, thread, how="kernel", job=1), Step("probe", job=1)


def hold(stream):
    return Step("hold", stream)


def record(stream):
    return Step("record", stream, event=E)


def wait(stream):
    return Step("wait", stream, event=E)


@pytest.mark.parametrize(
    ("held", "row"), [(LEGACY, "WWWWW."), (PER_THREAD, "WW...."), (A, "W..W.."), (N, ".....W")]
)
def test_which_streams_wait_for_which(held, row):
    subjects = [(LEGACY,), (PER_THREAD,), (PER_THREAD, "t1"), (A,), (B,), (N,)]
    answers = [answer(hold(held), *probed(*subject)) for subject in subjects]
    assert answers == [{"W": "waited", ".": None}[letter] for letter in row]


def test_the_default_stream_follows_the_handle_and_a_synchronous_call_the_family():
    def settled(*steps):
        return [each for each in MEANINGS if answer(hold(A), *steps, spelling=each)]

    assert settled(*probed(DEFAULT)) == ["null", "legacy", "legacy-ptsz"]
    assert settled(Step("submit", how="cuMemcpyDtoH")) == ["null", "legacy", "per-thread"]


def test_a_wait_binds_to_the_record_in_force():
    assert answer(hold(N), record(N), wait(M), record(A), *probed(M)) == "waited"
    assert answer(hold(N), record(N), record(A), wait(M), *probed(M)) is None
    assert answer(hold(N), wait(M), record(N), *probed(M)) is None


def test_an_event_on_the_legacy_stream_is_a_barrier():
    assert answer(hold(A), record(LEGACY), *probed(B)) == "waited"
    assert answer(hold(A), record(N), *probed(B)) is None


def test_only_a_gate_that_is_still_shut_counts():
    submit, probe = probed(LEGACY)
    assert answer(hold(A), hold(B), submit, Step("release", A), probe) == "waited"
    assert answer(hold(A), hold(N), submit, Step("release", A), probe) is None


def test_what_the_documents_leave_open_is_never_asked():
    assert answer(hold(A), Step("synchronize", LEGACY)) == "blocked"
    assert answer(hold(LEGACY), Step("synchronize", A)) is None
    assert answer(Step("hold", A, how="kernel"), Step("query", A)) == "busy"
    assert answer(Step("hold", A, how="host-function"), Step("query", A)) is None
    assert answer(hold(A), Step("destroy", A), *probed(LEGACY)) is None


def test_a_value_is_expected_only_without_a_race():
    fill, show = Step("fill", N, target=D), Step("print", source=HOST)
    download, done = Step("copy", M, source=D, target=HOST), Step("synchronize", M)
    assert answer(fill, record(N), wait(M), download, done, show) == "100"
    assert answer(fill, download, done, show) is None
    assert answer(download, fill, done, show) is None
    assert answer(fill, record(N), wait(M), download, show) is None
    # A synchronous memset may return early.
    assert answer(Step("fill", target=D), download, done, show) is None


def test_a_case_names_the_spellings_and_the_rules_that_it_rests_on():
    lines = StreamProgram((hold(A), *probed(DEFAULT))).text().splitlines()
    assert lines[1] == "# RULES: entry.null.legacy order.legacy.after_blocking"
    assert lines[4].startswith("only stream in null legacy legacy-ptsz because")
    assert lines[5:] == [
        "stream s1 blocking",
        "hold s1",
        "submit kernel on default as w1",
        "probe w1",
        "",
        "# CHECK: w1 waited",
    ]


def test_an_order_that_two_rules_give_still_names_one():
    text = StreamProgram((hold(LEGACY), hold(A), *probed(LEGACY))).text()
    assert text.splitlines()[1] == "# RULES: order.legacy.after_blocking"


def test_a_stream_need_not_be_idle_after_a_wait_for_an_unrecorded_event():
    assert answer(Step("synchronize", N), Step("query", N)) == "idle"
    assert answer(Step("synchronize", N), wait(N), Step("query", N)) is None
