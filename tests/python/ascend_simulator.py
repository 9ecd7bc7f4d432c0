"""A second opinion on the checker, which shares no code with it.

It runs a kernel's source as plain Python, with a stand-in for `T` that queues each instruction on
its pipe. It then drains the pipes in many orders, on tiles that start as NaN, and sees what breaks.
"""

import collections
import contextlib
import dataclasses
import itertools
import random
import sys

import numpy as np

CAPACITY = {"ub": 192 << 10, "l1": 512 << 10, "l0c": 128 << 10}


class Fault(Exception):
    """Has the kind of finding that it calls for, and the lines that are to blame."""


class View:
    def __init__(self, cells, space, whole=None):
        self.cells, self.space, self.whole = cells, space, whole or self

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        ranges = []
        for index, extent in zip(key, self.cells.shape, strict=True):
            index = index if isinstance(index, slice) else slice(index, index + 1)
            start, stop = index.start or 0, extent if index.stop is None else index.stop
            if start < 0 or stop > extent:
                raise Fault("out-of-bounds", {sys._getframe(1).f_lineno})
            ranges.append(slice(start, stop))
        return View(self.cells[tuple(ranges)], self.space, self)

    @property
    def matrix(self):
        return self.cells[(0,) * (self.cells.ndim - 2)]


@dataclasses.dataclass(eq=False)
class Instruction:
    lane: tuple
    line: int
    action: object = None
    reads: tuple = ()
    writes: tuple = ()
    sets: tuple = ()
    takes: tuple = ()
    after: list = dataclasses.field(default_factory=list)


def conflict(a, b, overlap):
    pairs = [
        *itertools.product(a.writes, b.reads + b.writes),
        *itertools.product(a.reads, b.writes),
    ]
    return any(x.whole is y.whole and overlap(x.cells, y.cells) for x, y in pairs)


class Instance:
    """Stands for `T` while one instance of one block issues its instructions."""

    def __init__(self, block, role, mixed, auto_sync):
        self.block, self.role, self.mixed, self.auto_sync = block, role, mixed, auto_sync
        self.program, self.tiles, self.held_by = [], [], []
        self.pipe, self.active, self.barriers = None, True, 0

    serial, min, Tensor = range, staticmethod(min), staticmethod(lambda *_: None)

    @contextlib.contextmanager
    def Kernel(self, blocks, is_npu):
        self.blocks = blocks
        yield self.block, max(self.role - 1, 0)

    @contextlib.contextmanager
    def Scope(self, name):
        self.active = (name == "Vector") == (self.role > 0)
        yield
        self.active = True

    @contextlib.contextmanager
    def rs(self, pipe):
        self.pipe = pipe.removeprefix("PIPE_")
        yield

    def _alloc(self, shape, dtype, space):
        if np.prod(shape) * np.dtype(dtype).itemsize > CAPACITY[space]:
            raise Fault("capacity", {sys._getframe(2).f_lineno})
        self.tiles.append(np.empty(shape, dtype))
        return View(self.tiles[-1], space)

    def alloc_ub(self, shape, dtype):
        return self._alloc(shape, dtype, "ub")

    def alloc_L1(self, shape, dtype):
        return self._alloc(shape, dtype, "l1")

    def alloc_L0C(self, shape, dtype):
        return self._alloc(shape, dtype, "l0c")

    def _issue(self, pipe, **fields):
        new = Instruction((self.block, self.role, pipe), sys._getframe(2).f_lineno, **fields)
        new.after += self.held_by
        if self.auto_sync:
            new.after += [old for old in self.program if conflict(old, new, lambda *_: True)]
        if self.active:
            self.program.append(new)
            self.held_by = [new] if pipe == "S" else self.held_by
        return new

    def copy(self, src, dst):
        def action():
            dst.cells[...] = src.cells.reshape(dst.cells.shape)

        pipe = {"gm": "MTE2", "l0c": "FIX"}.get(src.space, "MTE3" if dst.space == "gm" else "V")
        self._issue(pipe, action=action, reads=(src,), writes=(dst,))

    def clear(self, tile):
        self._issue("V", action=lambda: tile.cells.fill(0), writes=(tile,))

    def vadd(self, a, b, c):
        self._issue(
            "V", action=lambda: np.add(a.matrix, b.matrix, c.matrix), reads=(a, b), writes=(c,)
        )

    def reduce_sum(self, src, dst, dim, clear):
        def action():
            dst.matrix[...] = src.matrix.sum(dim, keepdims=True) + (0 if clear else dst.matrix)

        self._issue("V", action=action, reads=(src,) if clear else (src, dst), writes=(dst,))

    def gemm(self, a, b, c, initC):
        held = []

        def feed():
            held[:] = a.matrix.astype("float32"), b.matrix.astype("float32")

        def multiply():
            c.matrix[...] = held[0] @ held[1] + (0 if initC else c.matrix)

        fed = self._issue("MTE1", action=feed, reads=(a, b))
        self._issue("M", action=multiply, reads=() if initC else (c,), writes=(c,), after=[fed])

    def pipe_barrier(self, pipe):
        """Here a pipe runs one instruction at a time anyway."""

    def set_flag(self, other, number):
        self._issue(self.pipe, sets=((1, self.block, self.role, self.pipe, other[5:], number),))

    def wait_flag(self, other, number):
        self._issue(self.pipe, takes=((1, self.block, self.role, other[5:], self.pipe, number),))

    def _partners(self):
        return (0,) if self.role else (1, 2)

    def sync_block_set(self, number):
        self._issue(
            self.pipe,
            sets=tuple((15, self.block, self.role, to, number) for to in self._partners()),
        )

    def sync_block_wait(self, number):
        self._issue(
            "S", takes=tuple((15, self.block, by, self.role, number) for by in self._partners())
        )

    def _meeting(self, everyone):
        own, self.barriers = (self.block, self.role), self.barriers + self.active
        sets = tuple((15, own, other, self.barriers) for other in everyone)
        return sets, tuple((15, other, own, self.barriers) for other in everyone)

    def subblock_barrier(self, number):
        sets, takes = self._meeting([(self.block, 1), (self.block, 2)])
        self._issue(self.pipe, sets=sets)
        self._issue("S", takes=takes)

    def block_barrier(self, number):
        sets, takes = self._meeting([(block, self.role) for block in range(self.blocks)])
        self._issue(self.pipe, sets=sets)
        self._issue("S", takes=takes)


def drain(lanes, faults, poisoned):
    """Always runs the first lane that can. Returns each instruction's place in the order."""
    queues = [collections.deque(lane) for lane in lanes]
    counts, setters, done = collections.Counter(), collections.defaultdict(set), {}

    def ready(head):
        return all(old in done for old in head.after) and all(counts[flag] for flag in head.takes)

    while queue := next((queue for queue in queues if queue and ready(queue[0])), None):
        head = queue.popleft()
        done[head] = len(done)
        counts.subtract(head.takes)
        counts.update(head.sets)
        for flag in head.sets:
            setters[flag].add(head.line)
            if counts[flag] > flag[0]:  # Each starts with how far it can count.
                faults["flag"] |= setters[flag]
        if head.action:
            if any(np.isnan(view.cells).any() for view in head.reads):
                poisoned.add(head.line)
            head.action()
    if any(queues):
        faults["deadlock"] |= {queue[0].line for queue in queues if queue and queue[0].takes}
    elif +counts:
        faults["flag"] |= set().union(*(setters[flag] for flag in +counts))
    return done


def simulate(source, arguments, auto_sync, schedules=24):
    """Returns the faults, as lines by kind, and what the tensors hold after one order."""
    tensors = [View(argument.copy(), "gm") for argument in arguments]
    mixed = 'T.Scope("Vector")' in source
    code = compile(source, "kernel", "exec")
    instances = []
    try:
        for block in itertools.count():
            for role in range(3 if mixed else 1):
                instances.append(Instance(block, role, mixed, auto_sync))
                names = {"T": instances[-1]}
                exec(code, names)
                names["main"](*tensors)
            if block + 1 == instances[-1].blocks:
                break
    except Fault as fault:
        return dict([fault.args]), None

    program = [instruction for instance in instances for instruction in instance.program]
    lanes = collections.defaultdict(list)
    for instruction in program:
        lanes[instruction.lane].append(instruction)
    lanes = list(lanes.values())
    faults, runs, shuffler = collections.defaultdict(set), [], random.Random(0)
    for number in range(len(lanes) + schedules):
        # Each lane is the slowest once.
        order = shuffler.sample(lanes, len(lanes))
        order.sort(key=lambda lane: number < len(lanes) and lane is lanes[number])
        for tensor, argument in zip(tensors, arguments, strict=True):
            tensor.cells[...] = argument
        for tile in (tile for instance in instances for tile in instance.tiles):
            tile.fill(np.nan)
        poisoned = set()
        places = drain(order, faults, poisoned)
        if "deadlock" in faults:
            break
        results = [tensor.cells.copy() for tensor in tensors]
        runs.append((places, b"".join(map(np.ndarray.tobytes, results))))
        if any(np.isnan(result).any() for result in results):
            faults["uninitialized"] |= poisoned
    if len({outcome for _, outcome in runs}) > 1:
        touching = [instruction for instruction in program if instruction.action]
        for a, b in itertools.combinations(touching, 2):
            if conflict(a, b, np.shares_memory) and len({run[a] < run[b] for run, _ in runs}) > 1:
                faults["race"] |= {a.line, b.line}
    return dict(faults), results if runs else None
