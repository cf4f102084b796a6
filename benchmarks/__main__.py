"""Time bdalib against nutpie on the same posteriors, and print Markdown tables."""

import argparse
import os
import platform
from importlib.metadata import version
from tempfile import TemporaryDirectory

# Both sides get two cores. These are read when NumPy and tqdm are first imported.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "2")
os.environ["TQDM_DISABLE"] = "1"

from benchmarks.cases import CASES, HELD_OUT


def main() -> None:
    """Read the command line and run."""
    known = CASES | HELD_OUT
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"only these, from: {', '.join(known)}")
    add("--held-out", action="store_true", help="the data sets that were not tuned to")
    add("--scale", action="store_true", help="time and memory at large sizes, with no peer")
    add("--bambi", action="store_true", help="also run Bambi (uv run --group bench)")
    add("--seeds", type=int, default=5, help="runs of each sampler (default 5)")
    add("--budget", type=float, default=50, help="seconds for one run of a peer (default 50)")
    add("--draws", type=int, default=2000, help="in each chain of a peer (default 2000)")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"no case {unknown[0]!r}; choose from {', '.join(known)}")
    if min(options.seeds, options.draws) < 1 or not options.budget > 0:
        parser.error("--seeds, --draws and --budget must be positive")
    if options.scale and (options.cases or options.held_out or options.bambi):
        parser.error("--scale runs alone")

    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pymc", "nutpie"))
    machine = f"{platform.system()} {platform.machine()}, 2 of {os.cpu_count()} cores"
    print(f"{machine}; Python {platform.python_version()}, {packages}")
    if options.scale:
        from benchmarks.scale import report

        report()
        return
    chosen = {name: known[name] for name in options.cases} | (HELD_OUT if options.held_out else {})
    with TemporaryDirectory() as cache:
        # Read when PyTensor is first imported. Numba compiles the models, so C++ only adds time.
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache},cxx="
        from benchmarks.speed import compare

        compare(
            chosen or CASES,
            seeds=options.seeds,
            budget=options.budget,
            length=options.draws,
            bambi=options.bambi,
        )


if __name__ == "__main__":
    main()
