#!/usr/bin/env python3
"""Checks the two rules of the core that the compiler does not.

Sibling modules form no cycle, and every error names a code that exists.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = [ROOT / "src", ROOT / "lnk-web/src", ROOT / "lnk-core/src"]
CRATES += sorted(ROOT.glob("lnk-core/crates/*/src"))
CODES = ROOT / "lnk-core/crates/agent/src/report.rs"
DEFINITION = "(const|enum|fn|static|struct|trait|type)"

Module = tuple[str, ...]


def source(file: Path) -> str:
    """Without its comments and unit tests."""
    code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0]
    return re.sub(r"(?m)^\s*//.*", "", code)


def modules(crate: Path) -> dict[Module, str]:
    found = {}
    for file in crate.rglob("*.rs"):
        parts = file.relative_to(crate).with_suffix("").parts
        if not {"bin", "tests"} & set(parts):
            found[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = source(file)
    return found


def flatten(tree: str) -> Iterator[str]:
    """The paths in `a::{b, c::{d, e}}`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        members = [group[1] + member.strip() for member in group[2].split(",") if member.strip()]
        tree = tree.replace(group[0], ",".join(members), 1)
    for path in tree.split(","):
        yield path.split(" as ")[0].strip().removesuffix("::self")


def references(module: Module, code: str) -> Iterator[Module]:
    """Each path in the crate that the module names, from the crate's root."""
    trees = re.findall(r"\buse ((?:crate|super|self)::[^;]+);", code)
    trees += re.findall(r"(?<!use )\b((?:crate|super)(?:::\w+)+)", code)
    for path in (path for tree in trees for path in flatten(tree)):
        resolved = module
        for part in path.split("::"):
            steps = {"crate": (), "super": resolved[:-1], "self": resolved}
            resolved = steps.get(part, (*resolved, part))
        yield resolved


def cycles(crate: Path) -> Iterator[str]:
    code = modules(crate)
    named = {module: list(references(module, code[module])) for module in code}

    def home(path: Module, passed: tuple[Module, ...] = ()) -> Module:
        """The module that defines an item, past any re-export."""
        depth = max(depth for depth in range(len(path) + 1) if path[:depth] in named)
        module, name = path[:depth], path[depth : depth + 1]
        defines = name and re.search(rf"\b{DEFINITION} {re.escape(name[0])}\b", code[module])
        if not name or defines or module in passed:
            return module
        origins = (other for other in named[module] if other[-1:] == name)
        return next((home(origin, (*passed, module)) for origin in origins), module)

    graph = defaultdict(set)
    for module, paths in named.items():
        for target in map(home, paths):
            pairs = enumerate(zip(module, target, strict=False), start=1)
            if depth := next((depth for depth, (a, b) in pairs if a != b), 0):
                graph["::".join(module[:depth])].add("::".join(target[:depth]))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield f"{crate.relative_to(ROOT)}: a cycle: {' <- '.join(error.args[1])}"


def missing_codes(crate: Path) -> Iterator[str]:
    variants = re.findall(r"(?m)^    ([A-Z]\w+),$", source(CODES))
    known = {re.sub(r"(?<=.)(?=[A-Z])", "_", variant).lower() for variant in variants}
    for module, code in modules(crate).items():
        place = f"{crate.relative_to(ROOT)}, {'::'.join(module)}"
        for name in set(re.findall(r"diagnostic\(\s*code\((\w+)\)", code)) - known:
            yield f"{place}: there is no code {name}"
        error = r"(?ms)Diagnostic\)\](.*?)^(?:pub\S* )?(enum|struct) (\w+)(.*?(?:^\}|\);$)|;)"
        for attributes, kind, name, body in re.findall(error, code):
            parts = body.split("#[error(")[1:] if kind == "enum" else [""]
            if not all(
                re.search(r"diagnostic\(\s*(code|transparent|forward)", attributes + part)
                for part in parts
            ):
                yield f"{place}: {name} needs a code for each variant"


def main() -> None:
    faults = [fault for crate in CRATES for fault in (*cycles(crate), *missing_codes(crate))]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
