"""What the names of a table's columns say about their nodes, and labels about rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np

from cpmkit.data.atlas import label_numbers
from cpmkit.data.layout import count_nodes

MIN_NODES = 3
_JOINTS = (re.compile(r"[\W_]+"), re.compile(r"[\W_]+(?:to|x|vs|and|with)[\W_]+", re.I))
_BOUNDARY = re.compile(r"^|(?<=[\W_])(?=[^\W_])|(?<=\D)(?=\d)")


@dataclass(frozen=True)
class NamedEdges:
    """Columns that cover every pair of some nodes."""

    nodes: tuple[str, ...] | None  # None if they are just numbered
    column_of: np.ndarray  # nodes × nodes; symmetric for a triangle; −1 on an absent diagonal


def named_edges(names: Sequence[str]) -> NamedEdges | None:
    """The nodes in names such as `A.B`, `fc_1_2` or `Insula_L to Vermis`.

    The names must make up exactly a triangle, with or without its diagonal, or a whole matrix.
    That is also what tells the mark between two nodes from the marks inside a node's name.
    """
    side = isqrt(len(names))
    if len(set(names)) < len(names) or not (count_nodes(len(names)) or side**2 == len(names)):
        return None
    for start in _BOUNDARY.finditer(names[0]):
        prefix = names[0][: start.start()]
        if not all(name.startswith(prefix) for name in names):
            break
        bare = [name.removeprefix(prefix) for name in names]
        for node, joint in (*_starts(bare[0]), *_starts(bare[-1])):
            if (pairs := _pairs(bare, node, joint)) and (found := _covering(pairs)):
                return found
    return None


def odd_names(names: Sequence[str]) -> list[str]:
    """The few names with a word of their own, where all others are built from shared words."""
    words = [set(re.findall(r"[^\W\d_]+", name)) for name in names]
    counts = Counter(word for own in words for word in own)
    odd = [name for name, own in zip(names, words, strict=True) if any(counts[w] < 3 for w in own)]
    return odd if 3 * len(odd) <= len(names) else []


def only_count(labels: Sequence[str]) -> bool:
    """Whether labels differ in just one number, which counts up from 0 or 1."""
    parts = [re.split(r"(\d+)", label) for label in labels]
    varying = [column for column in zip(*parts, strict=False) if len(set(column)) > 1]
    if len(set(map(len, parts))) > 1 or len(varying) != 1 or not varying[0][0].isdecimal():
        return False
    numbers = list(map(int, varying[0]))
    return numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _starts(name: str) -> list[tuple[str, str]]:
    """Each way in which a name could begin with a node and the mark after it."""
    joints = [joint for pattern in _JOINTS for joint in pattern.finditer(name)]
    return [(name[: joint.start()], joint[0]) for joint in joints]


def _pairs(names: Sequence[str], node: str, joint: str) -> list[tuple[str, str]] | None:
    """Each name as two nodes, given one node: its partners are all the others."""
    nodes = {node}
    nodes |= {name.removeprefix(node + joint) for name in names if name.startswith(node + joint)}
    nodes |= {name.removesuffix(joint + node) for name in names if name.endswith(joint + node)}
    triangle = len(nodes) * (len(nodes) - 1) // 2
    if len(names) not in (triangle, triangle + len(nodes), len(nodes) ** 2):
        return None
    pair_of = {first + joint + second: (first, second) for first in nodes for second in nodes}
    return [pair_of[name] for name in names] if pair_of.keys() >= set(names) else None


def _covering(pairs: Sequence[tuple[str, str]]) -> NamedEdges | None:
    nodes = list(dict.fromkeys(node for pair in pairs for node in pair))
    if (n_nodes := len(nodes)) < MIN_NODES:
        return None
    if nodes[0] not in pairs[1]:  # B-A, C-A, C-B: the first node is the one that comes back
        nodes[:2] = nodes[1], nodes[0]
    if numbers := label_numbers(nodes):
        nodes = [node for _, node in sorted(zip(numbers, nodes, strict=True))]
    position = {node: index for index, node in enumerate(nodes)}
    first, second = np.array([[position[node] for node in pair] for pair in pairs]).T
    column_of = np.full((n_nodes, n_nodes), -1)
    column_of[second, first] = np.arange(len(pairs))
    column_of[first, second] = np.arange(len(pairs))  # last, so that a whole matrix keeps both
    if (column_of[~np.eye(n_nodes, dtype=bool)] < 0).any():
        return None
    numbered = numbers and all(map(str.isdecimal, nodes))
    return NamedEdges(None if numbered else tuple(nodes), column_of)
