"""Time and peak memory of the readers: `python tests/item_files/measure.py ROWS`."""

import resource
import sys
import tempfile
import time
from pathlib import Path

from evalplane.item_files import read_items

QUESTION = "I still have not received my new card, and would like to know where it is. " * 2
OBJECT = '{"id": "q%d", "input": "%s", "expected": "card_arrival"}'
LAYOUTS = {
    "csv": ("id,input,expected\n", 'q%d,"%s",card_arrival', "\n", "\n"),
    "jsonl": ("", OBJECT, "\n", "\n"),
    "json": ("[", OBJECT, ",", "]"),
}


def measure(rows: int, folder: Path) -> None:
    for format, (start, row, between, end) in LAYOUTS.items():
        path = folder / f"items.{format}"
        with path.open("w") as file:
            file.writelines((between if n else start) + row % (n, QUESTION) for n in range(rows))
            file.write(end)
        began = time.perf_counter()
        count = sum(1 for _ in read_items(path))
        seconds = time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # KiB on Linux
        print(f"{format}: {count:,} rows in {seconds:.2f} s; peak so far {peak:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(int(sys.argv[1]), Path(folder))
