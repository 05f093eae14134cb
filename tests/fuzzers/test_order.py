"""What the model of order concludes, and above all what it refuses to."""

import pytest

from cuconform.order import Context, Event, Order


class Streams:
    def __init__(self):
        self.order, self.context = Order(), Context()
        self.legacy = self.context.special("legacy", 0, ptsz=True)
        self.mine, self.theirs = (self.context.special("null", t, ptsz=True) for t in (0, 1))
        self.a, self.b = (self.context.create(name, "blocking") for name in "ab")
        self.n, self.m = (self.context.create(name, "non-blocking") for name in "nm")

    def work(self, stream, *, device=True):
        return self.order.enqueue(stream, device=device)

    def follows(self, stream, item):
        return not self.order.unordered(item, self.order.past_of(stream))


@pytest.fixture
def s():
    return Streams()


@pytest.mark.parametrize(
    ("first", "row"), [("legacy", "WWWWW."), ("mine", "WW...."), ("a", "W..W.."), ("n", ".....W")]
)
def test_which_streams_wait_for_which(s, first, row):
    item = s.work(getattr(s, first))
    streams = s.legacy, s.mine, s.theirs, s.a, s.b, s.n
    assert "".join(".W"[s.follows(each, item)] for each in streams) == row


def test_stream_0_follows_the_family_and_the_other_handles_do_not(s):
    meant = [
        s.context.special(handle, 0, ptsz=False) for handle in ("null", "legacy", "per-thread")
    ]
    assert meant == [s.legacy, s.legacy, s.mine]


def test_a_wait_binds_to_the_record_in_force(s):
    item, event = s.work(s.n), Event()
    s.order.wait(event, s.m)
    s.order.record(event, s.n)
    assert not s.follows(s.m, item)
    s.order.wait(event, s.m)
    s.order.record(event, s.a)
    s.order.wait(event, s.b)
    assert s.follows(s.m, item) and not s.follows(s.b, item)


def test_a_record_in_the_legacy_stream_is_a_barrier_and_an_empty_wait_is_none(s):
    item = s.work(s.a)
    s.order.wait(Event(), s.legacy)
    assert not s.follows(s.b, item) and s.context.unsure == item
    s.order.record(Event(), s.legacy)
    assert s.follows(s.b, item)
    assert s.order.rules >= {"order.legacy.after_blocking", "order.legacy.before_blocking"}


def test_a_new_stream_need_not_wait_for_older_legacy_work(s):
    item, new = s.work(s.legacy), s.context.create("new", "blocking")
    assert not s.follows(new, item) and s.order.may_cover(new) == item
    s.work(s.legacy)
    assert s.follows(new, item)


def test_an_allocation_is_no_barrier(s):
    older, item = s.work(s.legacy), s.work(s.a)
    new = s.context.create("new", "blocking")
    allocation = s.order.allocate(s.legacy)
    assert s.follows(s.b, allocation) and not s.follows(s.b, item)
    assert not s.follows(new, older)
    s.order.allocate(s.b)
    assert not s.order.covered(s.b) & older


def test_only_its_context_must_wait_for_a_destroyed_stream(s):
    item = s.work(s.a)
    s.context.destroy(s.a)
    assert not s.follows(s.legacy, item)
    assert s.order.covered(s.context) == s.context.unsure == item


def test_a_wait_for_the_legacy_stream_covers_blocking_ones_and_not_the_reverse(s):
    older, item = s.work(s.legacy), s.work(s.a)
    s.order.awaited(s.b)
    assert not s.order.is_done(older) and not s.order.is_idle(s.b)
    s.order.awaited(s.legacy)
    assert s.order.is_done(item) and s.follows(s.n, item)


def test_a_query_need_not_count_a_host_function(s):
    item = s.work(s.n, device=False)
    s.order.awaited(s.n, query=True)
    assert not s.order.is_done(item) and not s.order.is_idle(s.n)


def test_a_stream_need_not_be_idle_after_a_wait_for_an_unrecorded_event(s):
    s.order.awaited(s.n)
    assert s.order.is_idle(s.n)
    s.order.wait(Event(), s.n)
    assert not s.order.is_idle(s.n)


def test_a_graph_of_thousands_of_nodes_orders_only_along_its_edges(s):
    before = s.work(s.n)
    pasts = [s.order.past_of(s.n) | s.order.item(s.n)]
    for node in range(1, 5000):  # a binary tree
        pasts.append(pasts[(node - 1) // 2] | s.order.item(s.n))
    assert not s.order.unordered(before | pasts[2499], pasts[4999])
    assert s.order.unordered(pasts[4998], pasts[4999]) is s.n
    s.order.enqueue(s.n, device=True, after=pasts[4998] | pasts[4999])
    assert s.follows(s.n, pasts[4998])
