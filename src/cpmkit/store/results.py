"""A folder of results: open formats that load without pickle. docs/outputs.md lists the files."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from cpmkit.analysis.findings import TABLES, Findings
from cpmkit.analysis.run import Run
from cpmkit.analysis.verdicts import Audit
from cpmkit.data.atlas import Atlas
from cpmkit.errors import InputError
from cpmkit.store import format_1
from cpmkit.store.locks import locked
from cpmkit.store.model_schema import Document, known_kind, model_document, read_model
from cpmkit.store.replacing import replacing
from cpmkit.store.safe_output import INCOMING, MARKER, finish_interrupted, writing
from cpmkit.store.tables import read_table, write_table

FORMAT_VERSION = 2
SCHEMA, MODEL, ARRAYS = "schema.json", "model.json", "model.npz"
FILES = (
    *(f"{name}.tsv" for name in (*TABLES, "atlas")),
    *(MARKER, SCHEMA, "audit.json", MODEL, ARRAYS),
)

NonFinite = list[tuple[list[str | int], str]]


def write_findings(
    findings: Findings,
    audit: Mapping[str, Any],
    folder: str | Path,
    *,
    overwrite: bool = False,
    model: bool = True,
    extras: Callable[[Path], None] | None = None,
) -> None:
    """Save findings as a folder, whole or not at all. See `Result.save`.

    `audit` is their verdicts in words, which only the report has. `extras` writes further files,
    such as the report, into the folder that it is given.
    """
    folder = Path(folder)
    with writing(folder), replacing(folder, findings_in(folder), findings, overwrite) as staging:
        write_files(findings, audit, staging, model=model)
        if extras is not None:
            extras(staging)


def write_files(
    findings: Findings, audit: Mapping[str, Any], staging: Path, *, model: bool = True
) -> None:
    """Fill a folder that is empty, and that nobody else sees yet."""
    version = {"format_version": FORMAT_VERSION}
    documents = {MARKER: findings.run | version, "audit.json": audit}
    if model and findings.model is not None:
        documents[MODEL] = version | model_document(findings.model)
    tables = {name: getattr(findings, name) for name in TABLES}
    tables |= {f"diagnostics/{name}": table for name, table in findings.diagnostics.items()}
    if findings.atlas is not None:
        tables["atlas"] = findings.atlas.regions

    if findings.diagnostics:
        (staging / "diagnostics").mkdir()
    schemas = {name: write_table(t, staging / f"{name}.tsv") for name, t in tables.items()}
    non_finite = {name: write_json(doc, staging / name) for name, doc in documents.items()}
    atlas = None if findings.atlas is None else findings.atlas.name
    write_json({"tables": schemas, "non_finite": non_finite, "atlas": atlas}, staging / SCHEMA)


def read_findings(folder: str | Path) -> Findings:
    """Load a folder that `write_findings` wrote."""
    folder = Path(folder)
    if (folder / INCOMING).is_dir():
        with locked(folder):
            finish_interrupted(folder)
    if not (folder / MARKER).is_file():
        raise InputError(
            f"{folder} holds no finished results: it has no {MARKER}. Pass the folder that "
            "`cpmkit run --out` or `result.save` wrote."
        )
    with reading(folder):
        marker = (folder / MARKER).read_bytes()
        findings = _read(folder)
        if marker != (folder / MARKER).read_bytes():
            raise InputError(f"The results in {folder} were replaced just now. Load them again.")
        return findings


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turns whatever a damaged folder raises into one message."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"The results in {folder} were changed or damaged after they were saved ({error}). "
            "Restore the folder, or run the analysis again."
        ) from None


def findings_in(folder: Path) -> Findings | None:
    """The results that a folder holds, if they can be read."""
    with suppress(InputError):
        return read_findings(folder)
    return None


def _read(folder: Path) -> Findings:
    run = read_json(folder / MARKER)
    version = run["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"The results in {folder} have format version {version}, and this cpmkit reads up to "
            f"version {FORMAT_VERSION}. Upgrade cpmkit."
        )
    known_kind(run, "result", ["cross_validation", "external"])
    schema = read_json(folder / SCHEMA)
    documents = {name: read_json(folder / name, at) for name, at in schema["non_finite"].items()}
    tables = {name: read_table(folder / f"{name}.tsv", s) for name, s in schema["tables"].items()}
    if version == 1:
        documents, tables = format_1.upgrade(documents, tables)
    return Findings(
        **{name: tables[name] for name in TABLES if name in tables},
        diagnostics={Path(n).name: t for n, t in tables.items() if n.startswith("diagnostics/")},
        verdicts=Audit.from_dict(documents["audit.json"]),
        record=Run.from_dict(documents[MARKER]),
        atlas=Atlas(schema["atlas"], tables["atlas"]) if "atlas" in tables else None,
        model=read_model(documents[MODEL]) if MODEL in documents else None,
    )


def write_json(document: Mapping[str, Any], path: Path) -> NonFinite:
    """Write strict JSON, and return where its nulls stand for NaN and infinity."""
    non_finite: NonFinite = []
    arrays = {}

    def plain(value: Any, place: list[str | int]) -> Any:
        if isinstance(value, np.ndarray) and path.name == MODEL:
            name = ".".join(map(str, place))
            if value.dtype.hasobject:
                raise TypeError(f"The array {name} could be stored only by pickle.")
            arrays[name] = value
            return {"kind": "array", "name": name}
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {str(key): plain(item, [*place, str(key)]) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item, [*place, index]) for index, item in enumerate(value)]
        if isinstance(value, float) and not math.isfinite(value):
            non_finite.append((place, repr(value)))
            return None
        return value

    text = json.dumps(plain(document, []), indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")
    if arrays:
        np.savez(path.with_name(ARRAYS), **arrays)  # type: ignore[arg-type]
    return non_finite


def read_json(path: Path, non_finite: NonFinite | None = None) -> Any:
    arrays = {}
    if path.name == MODEL:
        with path.with_name(ARRAYS).open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))

    def with_array(value: Document) -> object:
        return arrays[value["name"]] if value.get("kind") == "array" else value

    document = json.loads(path.read_text(encoding="utf-8"), object_hook=with_array)
    for place, value in non_finite or ():
        reduce(getitem, place[:-1], document)[place[-1]] = float(value)
    return document
