"""C = A @ B on a chain of P processing elements, joined by arrays of streams.

read_a ──▶ a_pipe[p] ──▶ ┌─────────┐                     A is P × K, and element p keeps its row.
read_b ──▶ b_pipe[p] ──▶ │ element │ ──▶ b_pipe[p + 1]   B's columns pass down the chain.
                         └─────────┘ ──▶ c_pipe[p] ──▶ write_c

write_c takes one row of C after the other, so a c_pipe must hold nearly a whole row. With less, the
first element never gets the rest of B, and emulation names the deadlock.
"""

import dace

GLOBAL, LOCAL = dace.StorageType.FPGA_Global, dace.StorageType.FPGA_Local
DEVICE = dace.ScheduleType.FPGA_Device


def mover(state, label, ranges, source, target):
    """A processing element that copies one word in each turn of its map."""
    inputs, outputs = {"word": dace.Memlet(source)}, {"moved": dace.Memlet(target)}
    state.add_mapped_tasklet(
        label, ranges, inputs, "moved = word", outputs, schedule=DEVICE, external_edges=True
    )


def element(k, n, depth_words):
    sdfg = dace.SDFG("element")
    for name in ("a_in", "b_in", "b_out", "c_out"):
        depth = depth_words if name == "c_out" else 2
        sdfg.add_stream(name, dace.float32, depth, storage=LOCAL)
    sdfg.add_transient("row", [k], dace.float32, storage=LOCAL)
    load = sdfg.add_state("load")
    mover(load, "load", {"k": f"0:{k}"}, "a_in[0]", "row[k]")
    multiply = sdfg.add_state_after(load, "multiply")
    multiply.add_mapped_tasklet(
        "multiply",
        {"j": f"0:{n}"},
        {"weights": dace.Memlet(f"row[0:{k}]"), "b": dace.Memlet("b_in[0]", dynamic=True)},
        f"""
total = dace.float32(0)
for k in range({k}):
    word = b
    total += weights[k] * word
    if p < P - 1:
        passed = word
c = total""",
        {"passed": dace.Memlet("b_out[0]", dynamic=True), "c": dace.Memlet("c_out[0]")},
        schedule=DEVICE,
        external_edges=True,
    )
    return sdfg


def systolic(p, k, n, depth_words):
    sdfg = dace.SDFG("systolic")
    init = sdfg.add_state("init")
    main = sdfg.add_state_after(init, "chain")
    finalize = sdfg.add_state_after(main, "finalize")
    for name, shape in {"A": [p, k], "B": [k, n], "C": [p, n]}.items():
        sdfg.add_array(name, shape, dace.float32)
        sdfg.add_transient(f"{name}_device", shape, dace.float32, storage=GLOBAL)
        state, ends = (
            (finalize, ["C_device", "C"]) if name == "C" else (init, [name, f"{name}_device"])
        )
        state.add_nedge(*map(state.add_access, ends), sdfg.make_array_memlet(ends[0]))
    for name, depth in [("a_pipe", 2), ("b_pipe", 2), ("c_pipe", depth_words)]:
        sdfg.add_stream(name, dace.float32, depth, [p + 1], storage=LOCAL, transient=True)
    mover(main, "read_a", {"i": f"0:{p}", "k": f"0:{k}"}, "A_device[i, k]", "a_pipe[i]")
    mover(main, "read_b", {"j": f"0:{n}", "k": f"0:{k}"}, "B_device[k, j]", "b_pipe[0]")
    mover(main, "write_c", {"i": f"0:{p}", "j": f"0:{n}"}, "c_pipe[i]", "C_device[i, j]")

    entry, leave = main.add_map("elements", {"p": f"0:{p}"}, DEVICE, unroll=True)
    inputs = {"a_in": "a_pipe[p]", "b_in": "b_pipe[p]"}
    outputs = {"b_out": "b_pipe[p + 1]", "c_out": "c_pipe[p]"}
    symbols = {"p": "p", "P": p}
    nested = main.add_nested_sdfg(
        element(k, n, depth_words), sdfg, inputs.keys(), outputs.keys(), symbols
    )
    for connector, stream in (inputs | outputs).items():
        memlet, access = dace.Memlet(stream, dynamic=True), main.add_access(stream[:6])
        if connector in inputs:
            main.add_memlet_path(access, entry, nested, dst_conn=connector, memlet=memlet)
        else:
            main.add_memlet_path(nested, leave, access, src_conn=connector, memlet=memlet)
    return sdfg


if __name__ == "__main__":
    import numpy as np

    import fpga_kernels as fk

    rng = np.random.default_rng(0)
    a, b, c = (rng.random(shape, np.float32) for shape in [(4, 16), (16, 32), (4, 32)])
    for depth_words in (32, 8):
        try:
            with fk.compile(systolic(4, 16, 32, depth_words)) as kernel:
                kernel(A=a, B=b, C=c)
            print(f"FIFOs of {depth_words} words, verified:", np.allclose(c, a @ b, rtol=1e-5))
        except fk.DeadlockError as error:
            print(f"FIFOs of {depth_words} words:", error)
