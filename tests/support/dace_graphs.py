"""SDFGs that are built for the FPGA by hand, one for each feature of DaCe's back ends.

Each function gives the SDFG, and what it should make of x. All take x and y of float32[SIZE].
"""

import dace
import numpy as np
from dace import Memlet
from dace.libraries import blas
from dace.libraries.standard import Reduce
from dace.transformation.dataflow import StreamingMemory
from dace.transformation.interstate import FPGATransformSDFG, InlineSDFG

SIZE = 64
GLOBAL, LOCAL = dace.StorageType.FPGA_Global, dace.StorageType.FPGA_Local
DEVICE = dace.ScheduleType.FPGA_Device


def frame(name, word=dace.float32, **locations):
    """An SDFG that copies x and y to the device and y back, and its empty state between."""
    sdfg = dace.SDFG(name)
    init = sdfg.add_state("init")
    main = sdfg.add_state_after(init, "main")
    finalize = sdfg.add_state_after(main, "finalize")
    for array in "xy":
        sdfg.add_array(array, [SIZE // word.veclen], word)
        _, twin = sdfg.add_transient(f"{array}_d", [SIZE // word.veclen], word, storage=GLOBAL)
        twin.location = locations.get(array, {})
        copy(init, array, f"{array}_d")
    copy(finalize, "y_d", "y")
    return sdfg, main


def copy(state, source, target):
    state.add_nedge(
        state.add_read(source), state.add_write(target), state.sdfg.make_array_memlet(source)
    )


def mapped(state, label, ranges, inputs, code, outputs, **options):
    ends = [
        {c: m if isinstance(m, Memlet) else Memlet(m) for c, m in side.items()}
        for side in (inputs, outputs)
    ]
    options = {"schedule": DEVICE, "external_edges": True} | options
    return state.add_mapped_tasklet(label, ranges, ends[0], code, ends[1], **options)


def elementwise(name, code, word=dace.float32, **options):
    sdfg, main = frame(name, word)
    mapped(
        main,
        "f",
        {"i": f"0:{SIZE // word.veclen}"},
        {"a": "x_d[i]"},
        code,
        {"b": "y_d[i]"},
        **options,
    )
    return sdfg


def cpp_tasklet():
    code = "float t = a; for (int k = 0; k < 3; ++k) t = t * 0.5f + 2; b = t > 3.5f ? t : -t;"
    sdfg = elementwise("cpp_tasklet", code, language=dace.Language.CPP)
    return sdfg, lambda x: np.where(x / 8 + 3.5 > 3.5, 1, -1) * (x / 8 + 3.5)


def math_functions():
    code = "b = math.exp(a) + math.sqrt(abs(a)) + max(a, 0.25, -a) + math.cos(a * math.pi) + a**3"
    return elementwise(
        "math_functions", code
    ), lambda x: np.exp(x) + np.sqrt(abs(x)) + np.maximum(abs(x), 0.25) + np.cos(x * np.pi) + x**3


def python_meaning():
    code = """
n = int(a * 100)
small = dace.int8(n)
square = small * small
n //= 7
b = n + (i - 40) % 9 + square + (0 < a < 0.5)"""

    def expected(x):
        n = (x * np.float32(100)).astype(int)
        return n // 7 + (np.arange(SIZE) - 40) % 9 + n * n + ((x > 0) & (x < 0.5))

    return elementwise("python_meaning", code), expected


def vectors():
    return elementwise(
        "vectors", "b = a * a + a", dace.vector(dace.float32, 4)
    ), lambda x: x * x + x


def vector_conversions():
    word = dace.vector(dace.float32, 4)
    sdfg, main = frame("vector_conversions", word)
    for name in ("lanes", "turned"):
        sdfg.add_transient(name, [4], dace.float32, storage=dace.StorageType.FPGA_Registers)
    entry, leave = main.add_map("words", {"i": f"0:{SIZE // 4}"}, DEVICE)
    lanes, turned = main.add_access("lanes"), main.add_access("turned")
    main.add_memlet_path(main.add_read("x_d"), entry, lanes, memlet=Memlet("x_d[i]"))
    ends = {"input_nodes": {"lanes": lanes}, "output_nodes": {"turned": turned}, "unroll_map": True}
    mapped(main, "turn", {"w": "0:4"}, {"a": "lanes[3 - w]"}, "b = a", {"b": "turned[w]"}, **ends)
    main.add_memlet_path(turned, leave, main.add_write("y_d"), memlet=Memlet("y_d[i]"))
    return sdfg, lambda x: x.reshape(-1, 4)[:, ::-1].ravel()


def conflicts():
    sdfg, main = frame("conflicts")
    largest = Memlet("y_d[j]", wcr="lambda a, b: max(a, b)")
    mapped(main, "f", {"i": "0:8", "j": "0:8"}, {"a": "x_d[8 * i + j]"}, "b = a", {"b": largest})
    return sdfg, lambda x: np.pad(np.maximum(x.reshape(8, 8).max(axis=0), 0), (0, SIZE - 8))


def several_kernels():
    """The host looks at what the first kernel gave, and chooses the second."""
    sdfg, first = frame("several_kernels")
    finalize, every = sdfg.sink_nodes()[0], {"i": f"0:{SIZE}"}
    mapped(first, "f", every, {"a": "x_d[i]"}, "b = a * a", {"b": "y_d[i]"})
    fetch = sdfg.add_state_after(first, "fetch")
    copy(fetch, "y_d", "y")
    host = sdfg.add_state_after(fetch, "host")
    mapped(
        host,
        "f",
        every,
        {"a": "y[i]"},
        "b = a + 1",
        {"b": "y[i]"},
        schedule=dace.ScheduleType.Default,
    )
    send = sdfg.add_state_after(host, "send")
    copy(send, "y", "y_d")
    sdfg.remove_edge(sdfg.out_edges(send)[0])
    for name, test, factor in [("small", "y[0] < 100", 3), ("large", "not y[0] < 100", 5)]:
        state = sdfg.add_state(name)
        mapped(state, "f", every, {"a": "y_d[i]"}, f"b = a * {factor}", {"b": "y_d[i]"})
        sdfg.add_edge(send, state, dace.InterstateEdge(test))
        sdfg.add_edge(state, finalize, dace.InterstateEdge())
    return sdfg, lambda x: 3 * (x * x + 1)


def stream_array():
    """Elements with no argument, which are autorun kernels for Intel."""
    sdfg, main = frame("stream_array")
    sdfg.add_stream("link", dace.float32, 2, [4], storage=LOCAL, transient=True)
    every = {"i": f"0:{SIZE}"}
    mapped(main, "read", every, {"a": "x_d[i]"}, "b = a", {"b": "link[0]"})
    mapped(main, "write", every, {"a": "link[3]"}, "b = a", {"b": "y_d[i]"})
    outer, inner = (
        main.add_map("chain", {"pe": "0:3"}, DEVICE, unroll=True),
        main.add_map("words", every, DEVICE),
    )
    step = main.add_tasklet("step", {"a"}, {"b"}, "b = 2 * a + pe")
    main.add_memlet_path(
        main.add_read("link"), outer[0], inner[0], step, dst_conn="a", memlet=Memlet("link[pe]")
    )
    main.add_memlet_path(
        step,
        inner[1],
        outer[1],
        main.add_write("link"),
        src_conn="b",
        memlet=Memlet("link[pe + 1]"),
    )
    return sdfg, lambda x: 8 * x + 4


def shift_register():
    sdfg, main = frame("shift_register")
    inner = dace.SDFG("window")
    for name in "xy":
        inner.add_array(name, [SIZE], dace.float32, storage=GLOBAL)
    inner.add_transient("taps", [3], dace.float32, storage=dace.StorageType.FPGA_ShiftRegister)
    inner.add_transient("word", [1], dace.float32, storage=dace.StorageType.FPGA_Registers)
    clear = inner.add_state("clear")
    clear.add_nedge(clear.add_read("x"), clear.add_write("taps"), Memlet("x[0]", other_subset="2"))
    state = inner.add_state_after(clear, "slide")
    entry, leave = state.add_map("words", {"i": f"1:{SIZE}"}, DEVICE)
    taps, add = (
        state.add_access("taps"),
        state.add_tasklet("add", {"late", "old"}, {"b"}, "b = late - old"),
    )
    state.add_memlet_path(state.add_read("x"), entry, taps, memlet=Memlet("x[i]", other_subset="2"))
    state.add_edge(taps, None, add, "late", Memlet("taps[2]"))
    state.add_edge(taps, None, add, "old", Memlet("taps[1]"))
    state.add_memlet_path(add, leave, state.add_write("y"), src_conn="b", memlet=Memlet("y[i]"))
    nested = main.add_nested_sdfg(inner, sdfg, {"x"}, {"y"})
    main.add_edge(main.add_read("x_d"), None, nested, "x", sdfg.make_array_memlet("x_d"))
    main.add_edge(nested, "y", main.add_write("y_d"), None, sdfg.make_array_memlet("y_d"))
    return sdfg, lambda x: np.diff(x, prepend=x[0])


def banks():
    sdfg, main = frame("banks", y={"memorytype": "DDR", "bank": "1"})
    mapped(main, "f", {"i": f"0:{SIZE}"}, {"a": "x_d[i]"}, "b = -a", {"b": "y_d[i]"})
    return sdfg, lambda x: -x


def spread_over_hbm():
    sdfg = dace.SDFG("spread_over_hbm")
    init = sdfg.add_state("init")
    main = sdfg.add_state_after(init, "main")
    for name, channels in [("x", "0:2"), ("y", "2:4")]:
        sdfg.add_array(name, [2, SIZE // 2], dace.float32)
        _, twin = sdfg.add_transient(f"{name}_d", [2, SIZE // 2], dace.float32, storage=GLOBAL)
        twin.location = {"memorytype": "HBM", "bank": channels}
    copy(init, "x", "x_d")
    copy(sdfg.add_state_after(main, "finalize"), "y_d", "y")
    for bank in range(2):
        mapped(
            main,
            "f",
            {"i": f"0:{SIZE // 2}"},
            {"a": f"x_d[{bank}, i]"},
            "b = 2 * a",
            {"b": f"y_d[{bank}, i]"},
        )
    return sdfg, lambda x: 2 * x


def transformed(program):
    sdfg = program.to_sdfg()
    assert sdfg.apply_transformations(FPGATransformSDFG)
    return sdfg


Vector = dace.float32[SIZE]


def views():
    @dace.program
    def views(x: Vector, y: Vector):
        rows = np.reshape(x, (8, 8))
        for i, j in dace.map[0:8, 0:8]:
            y[8 * j + i] = rows[i, j]

    return transformed(views), lambda x: x.reshape(8, 8).T.ravel()


def partial_write():
    @dace.program
    def partial_write(x: Vector, y: Vector):
        y[1:-1] = x[2:] + x[:-2]

    return transformed(partial_write), lambda x: np.pad(x[2:] + x[:-2], 1)


def streaming_memory():
    @dace.program
    def streaming_memory(x: Vector, y: Vector):
        y[:] = x * 3

    sdfg = transformed(streaming_memory)
    sdfg.apply_transformations_repeated(InlineSDFG)
    assert sdfg.apply_transformations_repeated(StreamingMemory, {"storage": LOCAL}) == 2
    return sdfg, lambda x: 3 * x


def library(implementation, node, inputs, output, expected, **options):
    """A library node on views of x and y, which have these shapes."""

    def build():
        sdfg, main = frame(f"{type(node()).__name__}_{implementation}")
        work = node()
        main.add_node(work)
        for connector, (array, shape) in [*inputs.items(), output]:
            name, _ = sdfg.add_transient(
                f"{array}_{len(sdfg.arrays)}", shape, dace.float32, storage=GLOBAL
            )
            words, whole = f"0:{np.prod(shape)}", sdfg.make_array_memlet(name)
            if (connector, (array, shape)) == output:
                main.add_edge(work, connector, main.add_write(name), None, whole)
                finalize = sdfg.add_state_after(sdfg.sink_nodes()[0])
                finalize.add_nedge(
                    finalize.add_read(name),
                    finalize.add_write("y"),
                    Memlet.from_array(name, sdfg.arrays[name]),
                )
            else:
                main.add_edge(main.add_read(name), None, work, connector, whole)
                init = sdfg.start_block
                init.add_nedge(init.add_read("x"), init.add_write(name), Memlet(f"x[{words}]"))
        work.implementation = implementation
        if options:
            work.expand(sdfg, main, **options)
        return sdfg, lambda x: np.pad(result := np.ravel(expected(x)), (0, SIZE - result.size))

    build.__name__ = f"{type(node()).__name__}_{implementation}"
    return build


def library_in_program():
    """One that is still for the CPU."""

    @dace.program
    def library_in_program(x: Vector, y: Vector):
        y[0] = 2 * np.dot(x, x)

    sdfg = library_in_program.to_sdfg()
    (dot,) = (node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, blas.Dot))
    dot.implementation = "FPGA_PartialSums"
    return sdfg, lambda x: np.pad([2 * x @ x], (0, SIZE - 1))


LINE, ROW, SQUARE = ("x", [SIZE]), ("x", [8]), ("x", [8, 8])
LIBRARIES = [
    library(
        "fpga",
        lambda: blas.axpy.Axpy("f", a=2, n=SIZE),
        {"_x": LINE, "_y": LINE},
        ("_res", ("y", [SIZE])),
        lambda x: 3 * x,
    ),
    *(
        library(
            kind,
            lambda: blas.Dot("f", n=SIZE),
            {"_x": LINE, "_y": LINE},
            ("_result", ("y", [1])),
            lambda x: x @ x,
        )
        for kind in ("FPGA_PartialSums", "FPGA_Accumulate")
    ),
    library(
        "FPGA_Accumulate",
        lambda: blas.Gemv("f"),
        {"_A": SQUARE, "_x": ROW},
        ("_y", ("y", [8])),
        lambda x: x.reshape(8, 8) @ x[:8],
    ),
    library(
        "FPGA_TilesByColumn",
        lambda: blas.Gemv("f", transA=True),
        {"_A": SQUARE, "_x": ROW},
        ("_y", ("y", [8])),
        lambda x: x[:8] @ x.reshape(8, 8),
    ),
    library(
        "FPGA",
        lambda: blas.ger.Ger("f", n=8, m=8),
        {"_A": SQUARE, "_x": ROW, "_y": ROW},
        ("_res", ("y", [8, 8])),
        lambda x: x.reshape(8, 8) + np.outer(x[:8], x[:8]),
        tile_size_x=4,
        tile_size_y=4,
    ),
    library(
        "FPGA1DSystolic",
        lambda: blas.Gemm("f"),
        {"_a": SQUARE, "_b": SQUARE},
        ("_c", ("y", [8, 8])),
        lambda x: x.reshape(8, 8) @ x.reshape(8, 8),
        num_pes=4,
        tile_size_m=8,
    ),
    library(
        "FPGAPartialReduction",
        lambda: Reduce("f", "lambda a, b: a + b", [1], 0),
        {None: SQUARE},
        (None, ("y", [8])),
        lambda x: x.reshape(8, 8).sum(axis=1),
    ),
]
ON_BOTH = [
    *(cpp_tasklet, math_functions, python_meaning, vectors, vector_conversions, conflicts),
    *(several_kernels, stream_array, banks, views, partial_write, streaming_memory),
    *(library_in_program, *LIBRARIES),
]
ONLY = {"xilinx": [spread_over_hbm], "intel": [shift_register]}


def assert_right(kernel, expected):
    x, y = (
        np.random.default_rng(0).uniform(-1, 1, SIZE).astype(np.float32),
        np.zeros(SIZE, np.float32),
    )
    for _ in range(2):  # Autorun kernels must serve a second launch too.
        y[:] = 0
        kernel(x=x, y=y)
        np.testing.assert_allclose(y, expected(x), rtol=1e-5, atol=1e-5)
