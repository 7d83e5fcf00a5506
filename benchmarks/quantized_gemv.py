"""The GEMV on 4-bit weights in blocks of 32, with float16 vectors and scales."""

from collections.abc import Iterator

from figures import PERCENT, TIMES, Figure, run

GEMV = "gemv 4096 {} --no-transpose --dtype float16 --a-dtype int4 --block 32 --device {}"


def share(found: dict, cycles: int, banks: int) -> float:
    return found["floor_bytes"] / cycles / found["bandwidth"] / banks


def figures() -> Iterator[Figure]:
    command = GEMV.format(2048, "u55c --banks 4 --mode hw-emu")
    one, four = run(command), run(f"{command} --batch 4")
    title, note = (
        "2,048 rows on four channels of a u55c, of their peak",
        f"{one['cycles']:,} cycles",
    )
    yield Figure(title, share(one, one["cycles"], 4), PERCENT, 0.85, note=note)
    ratio, note = four["cycles"] / one["cycles"], f"{four['cycles']:,} cycles"
    yield Figure("A batch of 4, over one vector", ratio, TIMES, most=1.2, note=note)
    for device, banks, least, peer in [
        ("u55c", 32, 0.7, "FlightLLM: 66% on a U280"),
        ("zcu104", 1, None, "On a KV260, a peer: 85%"),
    ]:
        found = run(GEMV.format(14336, f"{device} --plan-only"))
        title = f"14,336 rows on a {device}, of its memory's peak, predicted"
        note = f"{found['plan']['plan']}. {peer}"
        yield Figure(
            title, share(found, found["predicted_cycles"], banks), PERCENT, least, note=note
        )
    found = run(GEMV.format(2048, "zcu104 --mode hw-emu"))
    title, note = "2,048 rows on a zcu104, of its memory's peak", f"{found['cycles']:,} cycles"
    yield Figure(title, share(found, found["cycles"], 1), PERCENT, note=note)
