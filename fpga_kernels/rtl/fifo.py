"""The bounded queue behind every stream and off-chip port."""

from amaranth.hdl import Module, Mux, Signal, Value

from fpga_kernels.planning.ram import SHALLOW_WORDS
from fpga_kernels.rtl.ram import Ram


class Ends:
    """Raise `push` only while `has_room`, and `pop` only while `has_word`."""

    def __init__(self, name: str, bits: int) -> None:
        self.push = Signal(name=f"{name}_push")
        self.pop = Signal(name=f"{name}_pop")
        self.tail = Signal(bits, name=f"{name}_tail")
        self.head: Value = Signal(bits, name=f"{name}_head")
        self.has_room = Signal(name=f"{name}_has_room", init=1)
        self.has_word = Signal(name=f"{name}_has_word")


class Fifo(Ends):
    """A queue of exactly `depth` words, added to `m`. Both flags come straight from registers.

    `head` is the oldest word. It shows one cycle after its push, or two if the queue is deep and
    therefore in block RAM.
    """

    def __init__(self, m: Module, name: str, *, bits: int, depth: int) -> None:
        super().__init__(name, bits)
        self.depth = depth
        self.level = Signal(range(depth + 1), name=f"{name}_level")

        grows, shrinks = self.push & ~self.pop, self.pop & ~self.push
        with m.If(grows):
            m.d.sync += [self.level.eq(self.level + 1), self.has_room.eq(self.level != depth - 1)]
        with m.Elif(shrinks):
            m.d.sync += [self.level.eq(self.level - 1), self.has_room.eq(1)]

        ram = Ram(m, name, bits=bits, depth=depth, clocked=depth > SHALLOW_WORDS)
        m.d.comb += [ram.writes.eq(self.push), ram.write_word.eq(self.tail)]
        m.d.comb += ram.write_address.eq(self._pointer(m, f"{name}_write_at", self.push))
        self.head = ram.read_word

        holds_several = self.level[1:].any()
        if depth <= SHALLOW_WORDS:
            fetch = self.pop
            m.d.sync += self.has_word.eq(self.push | holds_several | self.has_word & ~self.pop)
        else:
            fetch = ram.reads
            m.d.comb += fetch.eq(Mux(self.has_word, self.pop & holds_several, self.level.any()))
            m.d.sync += self.has_word.eq(fetch | self.has_word & ~self.pop)
        m.d.comb += ram.read_address.eq(self._pointer(m, f"{name}_read_at", fetch))

    def _pointer(self, m: Module, name: str, advance: Value) -> Signal:
        pointer = Signal(range(self.depth), name=name)
        wraps_by_itself = self.depth == 1 << len(pointer)
        following = pointer + 1
        with m.If(advance):
            m.d.sync += pointer.eq(
                following if wraps_by_itself else Mux(pointer == self.depth - 1, 0, following)
            )
        return pointer
