"""What connectomes remember of the table of phenotypes that they were paired with."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class PairedTable:
    """`places` and `unnamed` have one entry for each connectome."""

    places: tuple[str, ...]  # such as "line 7 of people.csv"
    checked: frozenset[str]  # columns whose codes for missing values the reader has settled
    unnamed: pd.DataFrame  # as codes: columns that the user did not name, but that checks read
