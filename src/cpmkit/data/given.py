"""The types in which users pass their data."""

from collections.abc import Mapping
from typing import TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from cpmkit.data.connectomes import Connectomes

Values: TypeAlias = ArrayLike | pd.Series | pd.DataFrame
ConnectomesLike: TypeAlias = Values | Mapping[str, Values] | Connectomes
