"""Run the benchmarks and print Markdown tables."""

import argparse
import importlib
import pkgutil
import platform
import re
from importlib import metadata
from pathlib import Path

from benchmarks.harness import Section, Workload, print_ratios

HERE = Path(__file__).parent
QUICK_SCALE = 0.05


def discover(names: list[str]) -> dict[str, list[Workload | Section]]:
    """Return, by module, the benchmarks that any of the names picks; with no names, the usual ones."""
    found = {}
    for _, stem, _ in pkgutil.iter_modules([str(HERE)]):
        if stem.startswith("_"):
            continue
        module = importlib.import_module(f"benchmarks.{stem}")
        members = [each for each in vars(module).values() if isinstance(each, Workload | Section)]
        if getattr(module, "ONLY_WHEN_NAMED", False) and stem not in names:
            continue
        if names and stem not in names:
            members = [each for each in members if any(name in each.title.lower() for name in names)]
        if members:
            found[stem] = members
    return found


def print_environment() -> None:
    import cpuinfo
    import joblib
    import psutil

    processor = cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    memory = psutil.virtual_memory().total / 2**30
    # joblib's count honours a container's limits, which os.cpu_count() does not.
    print(f"{processor}, {joblib.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}.")
    installed = {package.name.lower().replace("_", "-"): package for package in metadata.distributions()}
    listed = re.findall(r"^[\w-]+", (HERE / "requirements.txt").read_text(), re.MULTILINE)
    versions = [f"{name} {installed[name].version}" for name in listed if name in installed]
    print(f"Python {platform.python_version()}, {', '.join(versions)}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", type=str.lower, metavar="NAME", help="a module, or part of a title"
    )
    parser.add_argument("--quick", action="store_true", help="use a twentieth of the rows, as a smoke run")
    parser.add_argument("--all-peers", action="store_true", help="show the slower peers' times too")
    args = parser.parse_args()
    for name in args.names:
        if not discover([name]):
            parser.error(f"no module or title matches {name!r}; try one of {', '.join(discover([]))}")

    print_environment()
    if args.quick:
        print("This is a smoke run on fewer rows. The targets are set for the full sizes.\n")
    scale = QUICK_SCALE if args.quick else 1.0
    for stem, members in discover(args.names).items():
        if workloads := [each for each in members if isinstance(each, Workload)]:
            print(f"## {stem.capitalize()}\n")
            print_ratios(workloads, scale, args.all_peers)
        for each in members:
            if isinstance(each, Section):
                print(f"## {each.title}\n")
                each.run(scale)


if __name__ == "__main__":
    main()
