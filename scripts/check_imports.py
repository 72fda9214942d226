"""Checks that Rust imports follow the module order in docs/architecture.md.

A module may import only the siblings listed before it. Siblings with no listed order must not import each other in a
cycle. Nothing is imported through a crate root's re-exports. Unit tests are exempt.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ModulePath = tuple[str, ...]

ROOT = Path(__file__).resolve().parent.parent
CRATE_SOURCES = ("actors/src", "adapters/src", "store/src", "cli/src")
MODULE_ORDER = {
    "actors/src": "text domain rules ports child actors handle delegation",
    "actors/src/rules": "schema identity permission template admission prompt outcome attempt graph recovery "
    "scheduler fuzz",
    "adapters/src": "stable_hash document codec config agents workflow secrets http provider scripted process "
    "filesystem sandbox workspace command tools runtime assembly fuzz",
    "adapters/src/runtime": "native external claude_code codex",
    "store/src": "error reserve directory blob format database volume sled_store",
    "cli/src": "error home exit protocol arguments terminal client daemon mcp commands",
}
# `Runtime` and `Tool` receive a `Child`, which calls both traits, so the files of `child` form an
# import cycle.
CYCLIC_MODULES = ("actors/src/child",)


class Import(NamedTuple):
    file: Path
    source_root: str
    importer: ModulePath
    target: ModulePath


def expand_use_tree(tree: str) -> Iterator[str]:
    """Expands `a::{b, c::{d}}` to `a::b` and `a::c::d`."""
    group = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if group is None:
        yield from (path.strip() for path in tree.split(","))
        return

    paths = ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())
    yield from expand_use_tree(tree[: group.start()] + paths + tree[group.end() :])


def find_imports(source_root: str) -> Iterator[Import]:
    for file in sorted((ROOT / source_root).rglob("*.rs")):
        module = file.relative_to(ROOT / source_root).with_suffix("").parts
        if module in (("lib",), ("main",)) or any(part.endswith("tests") for part in module):
            continue
        if module[-1] == "mod":
            module = module[:-1]

        code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", file.read_text())[0]
        code = re.sub(r"^\s*//.*|pub\(in [\w:]+\)", "", code, flags=re.MULTILINE)
        code = re.sub(r"\buse ([^;]*\{[^;]*);", lambda statement: " ".join(expand_use_tree(statement[1])), code)

        for path in re.findall(r"(?<![\w:])(?:crate|super)(?:::\w+)+", code):
            segments = path.split("::")
            base = () if segments[0] == "crate" else module[: len(module) - segments.count("super")]
            target = base + tuple(segment for segment in segments if segment not in ("crate", "super"))
            yield Import(file, source_root, module, target)


def find_violations(imports: list[Import]) -> Iterator[str]:
    sibling_graphs: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    for file, source_root, importer, target in imports:
        pairs = enumerate(zip(importer, target, strict=False))
        depth = next((index for index, (left, right) in pairs if left != right), None)
        if depth is None:
            continue

        parent = "/".join((source_root, *importer[:depth]))
        order = MODULE_ORDER.get(parent, "").split()
        importing_name = importer[depth]
        imported_name = target[depth]
        location = file.relative_to(ROOT)

        if parent in CYCLIC_MODULES:
            continue
        if not order:
            sibling_graphs[parent][importing_name].add(imported_name)
        elif importing_name not in order:
            yield f"{location}: `{importing_name}` is not in MODULE_ORDER"
        elif imported_name not in order[: order.index(importing_name)]:
            yield f"{location}: `{importing_name}` must not import `{'::'.join(target)}`"

    for parent, graph in sibling_graphs.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield f"{parent}: import cycle {' <- '.join(error.args[1])}"


def main() -> None:
    imports = [item for source_root in CRATE_SOURCES for item in find_imports(source_root)]

    violations = sorted(set(find_violations(imports)))
    if violations:
        sys.exit("\n".join(violations))
    print(f"check_imports: {len(imports)} imports follow the module order")


if __name__ == "__main__":
    main()
