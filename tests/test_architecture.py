"""Only folders named `targets` may ask for a target's kind, and `methods` for the method."""

import ast
from pathlib import Path

import pytest

import cpmkit
from cpmkit.methods.cpm.method import CPM
from cpmkit.methods.fixed import Fixed
from cpmkit.methods.kernel_ridge import KernelRidge
from cpmkit.methods.registry import METHODS
from cpmkit.targets import KINDS

SOURCE = Path(cpmkit.__file__).parent
MIGRATION = SOURCE / "store" / "format_1.py"  # that format knew two kinds, and always will
KIND_WORDS = {word for kind in KINDS for word in (kind.name, kind.task, kind.__name__)}
ALL_METHODS = {CPM, Fixed, KernelRidge, *METHODS.values()}
METHOD_WORDS = {word for each in ALL_METHODS for word in (each.name, each.__name__)}


def words_in(node):
    """Of a name, an attribute, a text, a lookup by a text, or a collection of these."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return {word for item in node.elts for word in words_in(item)}
    if isinstance(node, ast.Subscript):
        return words_in(node.slice)
    if isinstance(node, ast.UnaryOp):
        return words_in(node.operand)
    if isinstance(node, ast.Constant):
        return {node.value}
    return {getattr(node, "id", None) or getattr(node, "attr", "")}


def questions(code, words, attributes=()):
    """The lines that compare with one of `words`, or branch on one of `attributes`."""
    for node in ast.walk(ast.parse(code)):
        asked = set()
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and words_in(node.func) == {"isinstance"}:
            operands = node.args[1:]
        elif isinstance(node, ast.MatchValue):
            operands = [node.value]
        elif isinstance(node, ast.If | ast.IfExp) and not isinstance(node.test, ast.Name):
            operands = [node.test]
        else:
            continue
        for operand in operands:
            asked |= words_in(operand) & words
            if isinstance(operand, ast.Attribute | ast.Subscript | ast.UnaryOp):
                asked |= words_in(operand) & set(attributes)
        if asked:
            yield node.lineno


def found_outside(package, words, attributes=()):
    return [
        f"{path.relative_to(SOURCE)}:{line}"
        for path in sorted(SOURCE.rglob("*.py"))
        if package not in path.relative_to(SOURCE).parts[:-1] and path != MIGRATION
        for line in questions(path.read_text(encoding="utf-8"), words, attributes)
    ]


def test_only_the_targets_ask_for_their_kind():
    assert found_outside("targets", KIND_WORDS | {"classify"}, ["classes", "task"]) == []


def test_only_the_methods_ask_which_they_are():
    assert found_outside("methods", METHOD_WORDS) == []


@pytest.mark.parametrize(
    "code",
    [
        "study.kind.classes is None",
        "a if not run['classes'] else b",
        "kind.name in ('binary', 'other')",
        "run.task != 'regression'",
        "isinstance(kind, Binary)",
    ],
)
def test_each_way_of_asking_is_noticed(code):
    assert list(questions(code, KIND_WORDS, ["classes", "task"]))
