"""How pipe's times grow with the number of tasks, of recorded runs and of files.

    python3 benches/growth [tasks] [record] [files]

Runs pipe (PIPE_BIN) in the sandbox, and needs git and 3 GB in TMPDIR. Each line is a ratio of two medians that were
measured in turns. Exits 1 when one is over its limit.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import files
import record
import tasks

PARTS = {"tasks": tasks, "record": record, "files": files}

if __name__ == "__main__":
    names = sys.argv[1:] or list(PARTS)
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)
    held = True
    for name in names:
        print(str(PARTS[name].__doc__).splitlines()[0], flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            for ratio in PARTS[name].ratios(Path(scratch)):
                print(ratio, flush=True)
                held &= ratio.holds
    sys.exit(not held)
