"""The commands and their flags. Nothing heavy is imported, to keep `--help` quick."""

import argparse
from collections.abc import Sequence
from functools import partial

from cpmkit import __version__
from cpmkit.cli.settings import INPUTS, OPTIONS, Settings, add_flags, flag
from cpmkit.errors import InputError, suggest
from cpmkit.options import APPLY_OPTIONS

COMMANDS = {
    "run": "cross-validate, test and audit a model, and save the results",
    "check": "show what run would read, leave out and need, without running it",
    "apply": "apply a saved model, or published masks, to new subjects",
    "compare": "test which of several saved results predicts best",
    "report": "rebuild the report of a results folder",
    "export": "write figures, and files for brain viewers",
    "demo": "analyse a simulated study; needs no data",
    "simulate": "write a simulated study whose truth is known",
    "pitfalls": "simulate five ways in which CPM misleads",
    "plan": "power against sample size, or the learning curve of your data",
}
TRANSFER = ("also_predict", "test_on")
APPLY_INPUTS = [name for name in INPUTS if name not in (*TRANSFER, "fold_column", "scheduler")]
COHORT = {
    "n_subjects": (int, "subjects"),
    "n_nodes": (int, "nodes"),
    "true_r2": (float, "share of the target's variance that the edges explain beyond motion"),
    "confound_r2": (float, "share that motion explains"),
    "spurious_share": (float, "share of the edges' apparent R² that they owe to motion"),
    "n_signal_edges": (int, "edges that carry the signal"),
    "n_sites": (int, "sites"),
    "site_effect": (float, "spread of the sites' means, in standard deviations"),
    "family_size": (int, "subjects in each family"),
    "family_share": (float, "share of the variance that a family has in common"),
    "binary": (bool, "make the target 0 or 1"),
    "n_classes": (int, "cut the target into this many classes"),
    "survival": (bool, "make the target a censored time, with a column event"),
    "prevalence": (float, "share of ones in a binary target"),
    "counts": (bool, "make the edges sparse counts, like streamlines"),
    "zero_fraction": (float, "share of zeros among the counts"),
}
BLOCKS = {
    "n_edges": (int, "edges"),
    "n_blocks": (int, "blocks of edges that share a factor"),
    "loading": (float, "how much of its block's factor an edge has"),
    "noise_sd": (float, "standard deviation of the target's noise"),
    "signal": (list, "block: the target's weights on the first factors, such as 1,1"),
    "confound_x": (float, "block: the confound's weight in the first three blocks"),
    "confound_y": (float, "block: the confound's weight in the target"),
    "n_signal_blocks": (int, "weighted: blocks that hold the signal edges"),
    "weight_sd": (float, "weighted: standard deviation of the signal edges' weights"),
}
CONNECTOMES_HELP = "a file, a folder or a glob; several kinds as rest=PATH task=PATH"


def parse(argv: Sequence[str]) -> tuple[str, Settings]:
    """The command, and the arguments that were given. Absent flags are absent from the result."""
    parser = argparse.ArgumentParser(
        prog="cpmkit",
        description="Connectome-based predictive modelling.",
        epilog="Start with `cpmkit demo`. `cpmkit COMMAND --help` lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"cpmkit {__version__}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands = {
        name: choices.add_parser(
            name,
            help=text,
            description=text[0].upper() + text[1:] + ".",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for name, text in COMMANDS.items()
    }
    for name in ("run", "check"):
        _study(commands[name], list(INPUTS), "CONNECTOMES --phenotypes FILE --target COLUMN")
    _apply(commands["apply"])
    _compare(commands["compare"])
    _simulate(commands["simulate"])
    _plan(commands["plan"])
    for name in ("report", "export"):
        commands[name].add_argument("results", metavar="DIR", help="a folder of results")
        add_flags(commands[name], ["labels"])
    commands["export"].add_argument(
        "--model-only", action="store_true", help="write a model to publish, without its subjects"
    )
    commands["export"].add_argument("--out", metavar="DIR", help="default: export, inside DIR")
    _edge_filters(commands["export"].add_argument_group("edges drawn in the brain and the circle"))
    for name in ("demo", "pitfalls"):
        commands[name].add_argument("--out", metavar="DIR", help=f"default: cpmkit-{name}")
    for name in ("demo", "pitfalls", "simulate"):
        commands[name].add_argument("--random-state", type=int, metavar="N", help="the seed")
    for name in COMMANDS.keys() - {"report"}:
        commands[name].add_argument(
            "--overwrite", action="store_true", help="replace what cpmkit wrote in the folder"
        )
    for name in ("run", "check", "apply"):
        commands[name].add_argument("--no-report", action="store_true", help="skip report.html")

    if not argv or argv[0] not in commands:
        parser.parse_args(argv or ["--help"])
    command = commands[argv[0]]
    arguments = list(argv[1:])
    while "--missing-values" in arguments[:-1]:  # argparse would take -9999,999 for a flag
        at = arguments.index("--missing-values")
        arguments[at : at + 2] = ["=".join(arguments[at : at + 2])]
    given, unknown = command.parse_known_intermixed_args(arguments)
    if unknown:
        flags = [word.strip("[],") for word in command.format_help().split() if word[:2] == "--"]
        name = unknown[0].partition("=")[0]
        raise InputError(f"{argv[0]} does not take {name}. {suggest(name, flags)}")
    return argv[0], vars(given)


def _study(parser: argparse.ArgumentParser, inputs: list[str], usage: str) -> None:
    parser.usage = f"%(prog)s {usage} [--out DIR] [flags]"
    parser.add_argument("connectomes", nargs="*", metavar="CONNECTOMES", help=CONNECTOMES_HELP)
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags beat it")
    add_flags(parser.add_argument_group("data"), inputs)
    add_flags(parser.add_argument_group("analysis", "Write a list as 0.01,0.05."), OPTIONS)


def _edge_filters(group: argparse._ActionsContainer) -> None:
    add = group.add_argument
    add("--min-frequency", type=float, metavar="X", help="selected in this share of the folds")
    add("--significant", choices=("edge", "subnetwork"), help="with p of at most 0.05 in this test")
    add("--min-degree", type=int, metavar="N", help="of nodes with at least so many of those left")
    add("--max-edges", type=int, metavar="N", help="the strongest of each sign (default: 50)")


def _apply(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s DIR CONNECTOMES --out DIR2 [--phenotypes FILE] [flags]\n"
        "       %(prog)s CONNECTOMES --masks POSITIVE [NEGATIVE] --out DIR2 [flags]"
    )
    parser.add_argument(
        "paths", nargs="*", metavar="DIR CONNECTOMES", help=f"saved results; {CONNECTOMES_HELP}"
    )
    parser.add_argument(
        "--masks",
        nargs="+",
        metavar=("POSITIVE", "NEGATIVE"),
        help="0/1 matrices instead of DIR, each as FILE or FILE:VARIABLE; none for an absent one",
    )
    parser.add_argument(
        "--mask-cutoff",
        type=float,
        metavar="X",
        help="for masks of selection frequencies: the least value that counts",
    )
    parser.add_argument(
        "--new-cohort", action="store_true", help="none of these people trained the model"
    )
    parser.add_argument(
        "--same-target", action="store_true", help="the training target, under another name"
    )
    note = "Columns and reading settings default to those of the saved run."
    add_flags(parser.add_argument_group("data", note), APPLY_INPUTS)
    add_flags(parser.add_argument_group("analysis"), APPLY_OPTIONS)


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", metavar="DIR", help="two or more folders of results")
    parser.add_argument("--names", metavar="A,B", help="default: the folders' names")
    parser.add_argument("--metric", metavar="NAME", help="such as q2; default: the headline's")
    parser.add_argument(
        "--paired",
        action=argparse.BooleanOptionalAction,
        help="--no-paired leaves out the test, for other targets or other people",
    )
    parser.add_argument("--out", metavar="DIR", help="default: cpmkit-comparison")


def _simulate(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [cohort|block|weighted] --out DIR [flags]"
    parser.add_argument("design", nargs="?", help="cohort (the default), block or weighted")
    parser.add_argument("--out", metavar="DIR", help="default: cpmkit-simulated")
    _add_design(parser.add_argument_group("cohort"), COHORT)
    _add_design(parser.add_argument_group("block and weighted"), BLOCKS)


def _plan(parser: argparse.ArgumentParser) -> None:
    inputs = [name for name in INPUTS if name not in (*TRANSFER, "errors_by", "scheduler")]
    _study(parser, inputs, "[CONNECTOMES --phenotypes FILE --target COLUMN]")
    power = parser.add_argument_group("power, on simulated cohorts (without CONNECTOMES)")
    sizes = partial(_numbers, kind=int)
    power.add_argument("--sample-sizes", type=sizes, metavar="N,N", help="sizes to try")
    power.add_argument("--n-datasets", type=int, metavar="N", help="cohorts of each size")
    power.add_argument("--alpha", type=float, metavar="X", help="level of the test")
    _add_design(power, {name: entry for name, entry in COHORT.items() if name != "n_subjects"})
    learning = parser.add_argument_group("learning curve, on your data")
    learning.add_argument("--fractions", type=_numbers, metavar="X,X", help="shares of the sample")


def _add_design(group: argparse._ActionsContainer, parameters: dict[str, tuple[type, str]]) -> None:
    for name, (kind, text) in parameters.items():
        if kind is bool:
            group.add_argument(flag(name), action="store_true", help=text)
        else:
            convert, placeholder = _numbers if kind is list else kind, "N" if kind is int else "X"
            group.add_argument(flag(name), type=convert, metavar=placeholder, help=text)


def _numbers(text: str, kind: type = float) -> tuple[float, ...]:
    try:
        return tuple(kind(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 1,2") from None
