import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from cpmkit.cli import main
from cpmkit.cli.parser import COMMANDS, parse
from cpmkit.cli.settings import INPUTS, flag, gather, options_in, read_config, write_config
from cpmkit.errors import InputError
from cpmkit.options import Options

FLAGS = [
    ("--threshold 0.01,5e-2", {"threshold": [0.01, 0.05]}),
    ("--correction none,fdr_bh", {"correction": [None, "fdr_bh"]}),
    ("--sparsity 0.1 --model forest", {"sparsity": 0.1, "model": "forest"}),
    ("--subnetwork-test none --no-audit", {"subnetwork_test": None, "audit": False}),
    ("--presence-filter --shrink", {"presence_filter": True, "shrink": True}),
    ("--connected-components 3", {"connected_components": 3}),
    ("--no-connected-components", {"connected_components": False}),
    ("--cv loo --inner-cv 3", {"cv": "loo", "inner_cv": 3}),
    ("--categorical Sex,1 --categorical None", {"categorical": ["Sex", "1", "None"]}),
    ("--positive-class 007 --harmonize Site", {"positive_class": "007", "harmonize": "Site"}),
    ('--positive-class a,"b\\', {"positive_class": 'a,"b\\'}),
]


def settings(*arguments):
    return gather(parse(["run", *map(str, arguments)])[1])


@pytest.mark.parametrize(("flags", "options"), FLAGS)
def test_flags_become_options_and_survive_the_saved_file(flags, options, tmp_path):
    given = settings(*flags.split())
    assert options_in(given) == options
    write_config(given, tmp_path / "study.toml")
    assert Options(**options_in(read_config(tmp_path / "study.toml"))) == Options(**options)


def test_a_drawn_seed_is_the_one_that_is_saved(tmp_path):
    given = settings("--random-state", "none")
    write_config(given, tmp_path / "study.toml")
    saved = read_config(tmp_path / "study.toml")
    assert Options(**options_in(saved)) == Options(**options_in(given))


def test_every_option_and_input_has_a_flag_and_every_input_is_documented(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    shown = capsys.readouterr().out
    assert not [option.name for option in fields(Options) if flag(option.name) not in shown]
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    assert not [name for name in (*INPUTS, *COMMANDS) if name.replace("_", "-") not in page]


def test_flags_beat_the_file_whose_paths_are_relative_to_it(tmp_path):
    (tmp_path / "study.toml").write_text(
        """
        connectomes = { rest = "rest/*.tsv", task = ["a.npy"] }
        phenotypes = "people.csv"
        covariates = ["age"]
        missing-values = -9999
        filter = { seg = "aal" }
        fold_column = "fold"
        sparsity = 0.1
        n_repeats = 2
        """
    )
    flags = ("--cv", 3, "--threshold", 0.05, "--covariates", "")
    assert settings("--config", tmp_path / "study.toml", *flags) == {
        "connectomes": {"rest": [str(tmp_path / "rest/*.tsv")], "task": [str(tmp_path / "a.npy")]},
        "phenotypes": str(tmp_path / "people.csv"),
        "covariates": [],
        "missing_values": ["-9999"],
        "filter": ["seg=aal"],
        "cv": 3,
        "threshold": 0.05,
        "n_repeats": 2,
    }


def test_negative_codes_need_no_equals_sign():
    given = settings("--missing-values", "-9999,999", "--missing-values=age=99")
    assert given["missing_values"] == ["-9999", "999", "age=99"]


def test_a_path_with_an_equals_sign_is_not_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site=a").mkdir()
    assert settings("site=a")["connectomes"] == ["site=a"]
    assert settings("rest=a", "--cv", 3, "task=b")["connectomes"] == {"rest": ["a"], "task": ["b"]}
    with pytest.raises(InputError, match="NAME=PATH"):
        settings("rest=a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = 0.1", "Did you mean 'threshold'"),
        ("target = IQ", "not valid TOML"),
        ("strata = ['a', 'b']", "one piece of text"),
        ("timeseries = 'no'", "true or false"),
        ("threshold = 5", "threshold cannot be 5"),
    ],
)
def test_a_bad_file_of_settings_is_refused(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        options_in(settings("--config", tmp_path / "study.toml"))


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cpmkit", "run", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "cpmkit.options" in imported
    assert not imported & {"numpy", "pandas", "rich"}
