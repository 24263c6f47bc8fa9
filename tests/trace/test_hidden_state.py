"""State that no attribute shows is undone between the sides of a branch, like any other."""

import dataclasses
import functools
import io
import os
import queue
import threading
import weakref

import numpy
import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook

import popgen
from tests.trace.checking import ROWS, agrees, rows

LAYER = torch.nn.Linear(3, 3)


def stream(x):
    text = io.StringIO()
    if x.sum() > 0:
        text.write("ab")
    return x * len(text.getvalue())


def file(x):
    with open(__file__) as lines:
        if x.sum() > 0:
            lines.readline()
        return x * len(lines.readline())


def event(x):
    flag = threading.Event()
    if x.sum() > 0:
        flag.set()
    return x * flag.is_set()


def simple_queue(x):
    items = queue.SimpleQueue()
    items.put(1)
    if x.sum() > 0:
        items.put(2)
    return x * items.qsize()


def environment(x):
    os.environ["POPGEN_TEST_FACTOR"] = "1"
    if x.sum() > 0:
        os.environ["POPGEN_TEST_FACTOR"] = "2"
    return x * int(os.environ.pop("POPGEN_TEST_FACTOR"))


def setting(x):
    if x.sum() > 0:
        torch.backends.mha.set_fastpath_enabled(False)
    is_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(True)
    return x * is_enabled


def global_hook(x):
    calls = [0]
    with register_module_forward_hook(lambda *_: calls.__setitem__(0, calls[0] + 1)):
        for row in x:
            LAYER(row)
    return x * calls[0]


def class_and_method(x):
    class One:
        def factor(self):
            return 1

    class Two(One):
        def factor(self):
            return 2

    changed = One()
    if x.sum() > 0:
        changed.__class__ = Two
    if len(x) > 2:
        One.factor = lambda self: 3
    return x * changed.factor()


def array_of_objects(x):
    held = numpy.empty(2, object)
    held[0] = x
    if x.sum() > 0:
        held[0] = x * 2
    return held[0]


def cached_results(x):
    states = [functools.lru_cache(size)(lambda: {"factor": 1}) for size in (None, 4)]
    states[0](), states[1]()
    if x.sum() > 0:
        states[0]()["factor"] = 2
    if len(x) > 2:
        states[1]()["factor"] = 3
    return x * states[0]()["factor"] * states[1]()["factor"]


def weak_proxy(x):
    holder = torch.nn.Identity()
    holder.factor, proxy = 1, weakref.proxy(holder)
    if x.sum() > 0:
        proxy.factor = 2
    return x * holder.factor


MODELS = [
    cached_results,
    weak_proxy,
    stream,
    file,
    event,
    simple_queue,
    environment,
    setting,
    global_hook,
    class_and_method,
    array_of_objects,
]


@pytest.mark.parametrize("model", MODELS)
def test_a_change_on_one_side_stays_on_that_side(model, monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)  # The test runner may have threads of its own.
    agrees(model, *(sign * torch.ones(count, 3) for sign in (1, -1) for count in (4, 2)), dynamic_shapes=ROWS)


def test_a_loop_cannot_carry_a_stream():
    def model(x):
        text = io.StringIO()
        for _ in x:
            text.write("a")
        return x * len(text.getvalue())

    with pytest.raises(popgen.PopgenError, match=r"test_hidden_state.py.*a stream"):
        popgen.export(model, tuple(rows(4)), dynamic_shapes=ROWS)


def test_a_refusal_in_the_method_of_a_dataclass_names_the_line_that_called_it():
    key = dataclasses.make_dataclass("Key", ["rows"], frozen=True)
    with pytest.raises(popgen.PopgenError, match=r"test_hidden_state.py:\d+"):
        popgen.export(lambda x: x * {key(4): 2}.get(key(len(x)), 1), tuple(rows(4)), dynamic_shapes=ROWS)
