"""Seeded programs of nested branches and loops, in the form of those in `flow_programs`."""

import random

from tests.ir.flow_programs import add, cut, is_positive, less, mul, row, sin, total


def damped(d, x, factor=0.02):
    """Without the factor, a loop would magnify rounding errors until they look like faults."""
    return sin(d, mul(d, x, factor))


class RandomProgram:
    """Its variables are three tensors with the shape of `x`, and two whose first axis changes."""

    def __init__(self, seed):
        self.seed = seed

    def __call__(self, d, x, k):
        self.d, self.x = d, x
        state = self.block(self.seed, [x, sin(d, x), mul(d, x, x), x, cut(d, x, 1, None)], [k, x.shape[0]], 0)
        return random.Random(self.seed).sample(state, 3)

    def block(self, seed, state, numbers, depth):
        rng, state = random.Random(seed), list(state)
        for _ in range(rng.randrange(4) if depth else 4):
            kinds = [self.step] * (1 + depth) + [self.branch, self.loop] * (depth < 3)
            state = rng.choice(kinds)(random.Random(rng.random()), list(state), numbers, depth + 1)
        return state

    def step(self, rng, state, numbers, depth):
        d, x, (a, b), grows = self.d, self.x, rng.sample(range(3), 2), rng.choice([3, 4])
        number, kind = rng.choice(numbers), rng.randrange(8)
        if kind == 0:
            state[a] = damped(d, add(d, state[a], state[b]), 0.5)
        elif kind == 1:
            state[a], state[b] = state[b], rng.choice([state[a], x])
        elif kind == 2:
            state[grows] = d.aten("cat.default", [state[grows], cut(d, state[a], 0, d.size("mod", number, 3))])
        elif kind == 3:
            state[grows] = sin(d, cut(d, rng.choice(state), 1, None))
        elif kind == 4:
            state[a] = add(d, state[a], damped(d, total(d, state[grows])))
        elif kind == 5:
            state[a] = mul(d, state[b], sin(d, d.tensor(d.size("add", number, state[grows].shape[0]))))
        else:

            def write():
                index = d.size("mod", number, x.shape[0])
                return [d.write(state[0], 0, index, sin(d, row(d, state[1], index)))]

            (state[0],) = d.branch(less(d, 0, x.shape[0]), write, lambda: state[:1])
        return state

    def branch(self, rng, state, numbers, depth):
        d, seeds = self.d, [rng.random(), rng.random()]
        flag = less(d, rng.choice([*numbers, state[3].shape[0], 1]), rng.choice([*numbers, 2]))
        flag = is_positive(d, rng.choice(state)) if rng.random() < 0.3 else flag
        return d.branch(flag, *(lambda seed=seed: self.block(seed, state, numbers, depth) for seed in seeds))

    def loop(self, rng, state, numbers, depth):
        d, seed, limit = self.d, rng.random(), self.d.size("min", rng.choice(numbers), 3 + 8 * (depth == 1))
        counted, stacked, joined = rng.random() < 0.6, rng.randrange(3), rng.randrange(5)

        def body(index, *inner):
            last = self.block(seed, inner, [*numbers, index], depth)
            going = [] if counted else [less(d, d.size("add", index, 1), limit)]
            return [*going, *last, last[stacked], cut(d, last[joined], -2, None)]

        growing = [[-1, -1]] * 3 + [[0, -1], [1, -1]]
        count, going = (limit, None) if counted else (None, less(d, 0, limit))
        *state, stack, pieces = d.loop(count, body, state, going, growing, [self.x.shape], [(0, [0, self.x.shape[1]])])
        if rng.random() < 0.4:
            state[2] = add(d, state[2], damped(d, d.aten("sum.dim_IntList", stack, [0])))
        if rng.random() < 0.4:
            state[4] = pieces
        return state
