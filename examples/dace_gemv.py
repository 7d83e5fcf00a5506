"""y += Aᵀx in its plain form, built state by state with DaCe's API alone.

init ──▶ gemv ──▶ finalize         gemv is one nested SDFG:   load      y_buffer = y
                                                              compute   for row, for column:
                                                                          y_buffer[column] += A·x
                                                              store     y = y_buffer

`fpga-kernels sdfg examples/dace_gemv.py --symbol M=1024 --mode hw-emu` counts its cycles.
"""

import dace

M, N = dace.symbol("M"), dace.symbol("N")
SHAPES = {"A": [M, N], "x": [M], "y": [N]}
GLOBAL, LOCAL = dace.StorageType.FPGA_Global, dace.StorageType.FPGA_Local


def copy(state, source, target):
    memlet = dace.Memlet.from_array(source, state.sdfg.arrays[source])
    state.add_nedge(state.add_read(source), state.add_write(target), memlet)


def kernel():
    sdfg = dace.SDFG("multiply")
    for name, shape in SHAPES.items():
        sdfg.add_array(name, shape, dace.float32, storage=GLOBAL)
    sdfg.add_transient("y_buffer", [N], dace.float32, storage=LOCAL)
    load = sdfg.add_state("load")
    compute = sdfg.add_state_after(load, "compute")
    store = sdfg.add_state_after(compute, "store")
    copy(load, "y", "y_buffer")
    copy(store, "y_buffer", "y")

    rows = compute.add_map("rows", {"row": "0:M"}, dace.ScheduleType.Sequential)
    columns = compute.add_map("columns", {"column": "0:N"}, dace.ScheduleType.FPGA_Device)
    product = compute.add_tasklet("product", {"a", "factor"}, {"term"}, "term = a * factor")
    for name, connector, at in [("A", "a", "row, column"), ("x", "factor", "row")]:
        path = compute.add_read(name), rows[0], columns[0], product
        compute.add_memlet_path(*path, dst_conn=connector, memlet=dace.Memlet(f"{name}[{at}]"))
    path = product, columns[1], rows[1], compute.add_write("y_buffer")
    total = dace.Memlet("y_buffer[column]", wcr="lambda old, term: old + term")
    compute.add_memlet_path(*path, src_conn="term", memlet=total)
    return sdfg


def gemv(n):
    sdfg = dace.SDFG("plain_gemv")
    init = sdfg.add_state("init")
    main = sdfg.add_state_after(init, "gemv")
    finalize = sdfg.add_state_after(main, "finalize")
    nested = main.add_nested_sdfg(kernel(), sdfg, set(SHAPES), {"y"})
    for name, shape in SHAPES.items():
        sdfg.add_array(name, shape, dace.float32)
        _, array = sdfg.add_transient(f"{name}_device", shape, dace.float32, storage=GLOBAL)
        copy(init, name, f"{name}_device")
        whole = dace.Memlet.from_array(f"{name}_device", array)
        main.add_edge(main.add_read(f"{name}_device"), None, nested, name, whole)
    main.add_edge(nested, "y", main.add_write("y_device"), None, dace.Memlet("y_device[0:N]"))
    copy(finalize, "y_device", "y")
    sdfg.specialize({"N": n})  # y_buffer is on the chip, so its size must be a constant.
    return sdfg


sdfg = gemv(1024)

if __name__ == "__main__":
    import numpy as np

    import fpga_kernels as fk

    rng = np.random.default_rng(0)
    a, x, old = (rng.random(shape, np.float32) for shape in [(1024, 1024), 1024, 1024])
    for vendor, mode in [("xilinx", "sw-emu"), ("intel", "sw-emu"), ("xilinx", "hw-emu")]:
        with fk.compile(sdfg, mode, vendor=vendor) as compiled:
            compiled(A=a, x=x, y=(y := old.copy()))
        is_right = np.allclose(y, old + x @ a, rtol=1e-5)
        print(vendor, mode, "verified:", is_right, "cycles:", compiled.measurement.cycles)
