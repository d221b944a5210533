"""Which of this package's files a module rests on, read from its import statements without running them."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
# The planner imports nearly everything, and what it decides reaches a result as settings, which are hashed.
_PLANNER = (PACKAGE.name, "plan")
_IMPORT = re.compile(r"import\b")
# A registry imports one member of a subpackage by its name, and so rests on them all.
_REGISTRY = re.compile(r'import_module\(\s*f"pipeline\.([\w.]+)\.\{')
_DEFINITION = re.compile(r"\n(?:def |class |@)")

# A dotted name, in parts.
Module = tuple[str, ...]


def with_imports(files: Iterable[Path]) -> list[Path]:
    """The files and all that they import, however indirectly."""
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_by(file)
    return sorted(found)


@cache
def _imported_by(file: Path) -> list[Path]:
    if file.suffix != ".py":
        return []
    text = file.read_text(encoding="utf-8")
    files = [each for module in _modules(_statements(text, file), file) if (each := _file_of(module))]
    for registry in _REGISTRY.findall(text):
        files += PACKAGE.joinpath(*registry.split(".")).rglob("*.py")
    # A module's package runs before it. The topmost is left out, since it offers `load` and so reaches far.
    holder = _package_of(file)[: -1 if file.name == "__init__.py" else None]
    if len(holder) > 1 and (package := _file_of(holder)):
        files.append(package)
    return files


def _package_of(file: Path) -> Module:
    return file.parts[len(PACKAGE.parts) - 1 : -1]


def _statements(text: str, file: Path) -> list[ast.stmt]:
    """Parsing takes most of the time, so the definitions after the last import are left out."""
    last = max((found.end() for found in _IMPORT.finditer(text)), default=0)
    if rest := _DEFINITION.search(text, last):
        with suppress(SyntaxError):  # The cut fell inside a string.
            return ast.parse(text[: rest.start()]).body
    return ast.parse(text, file).body


def _modules(statements: Iterable[ast.AST], file: Path) -> Iterator[Module]:
    """Imports inside functions count, and those for type checking do not."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (tuple(each.name.split(".")) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            root = _package_of(file)[: 1 - node.level or None] if node.level else ()
            module = (*root, *(node.module.split(".") if node.module else ()))
            members = ((*module, each.name) for each in node.names)
            yield from {member if _file_of(member) else module for member in members}
        elif isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            yield from _modules(node.orelse, file)
        else:  # Only blocks are entered, since no expression holds a statement.
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from _modules(getattr(node, block, ()), file)


@cache
def _file_of(module: Module) -> Path | None:
    """None for another library, the planner, and a name that is no module."""
    if module[0] != PACKAGE.name or module[:2] == _PLANNER:
        return None
    if len(module) > 2 and not _is_package(module[:-1]):
        return None
    path = PACKAGE.joinpath(*module[1:])
    file = path / "__init__.py" if _is_package(module) else path.with_suffix(".py")
    return file if file.is_file() else None


@cache
def _is_package(module: Module) -> bool:
    return PACKAGE.joinpath(*module[1:]).is_dir()
