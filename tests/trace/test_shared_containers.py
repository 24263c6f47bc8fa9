"""Another thread may change a container at any step of the journal's reading it."""

import sys
from collections import Counter, OrderedDict, defaultdict, deque

import pytest

from popgen.trace.model import objects
from popgen.trace.model.journal import Journal


def add_key(table, item):
    table[item] = item


@pytest.mark.parametrize(
    ("kind", "add"),
    [
        *((kind, add_key) for kind in (dict, Counter, OrderedDict, defaultdict)),
        (set, set.add),
        (deque, deque.append),
        (list, list.append),
    ],
)
def test_a_container_that_changes_at_each_step_is_read_at_one_moment(kind, add):
    container, journal = kind(), Journal()

    def interrupt(frame, event, argument):
        frame.f_trace_opcodes = True
        if len(container) == 47:
            container.clear()
        add(container, len(container))
        return interrupt

    previous = sys.gettrace()
    sys.settrace(interrupt)
    try:
        journal.watch(container, are_owned=False)
        has_text = objects.holds(container, str)
    finally:
        sys.settrace(previous)
    (saved,) = (record.saved for record in journal.records if record.holder is container)
    assert saved
    assert sorted(saved) == list(range(len(saved)))
    assert not has_text
