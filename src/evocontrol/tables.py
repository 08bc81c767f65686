"""Columns of numbers as a data frame or a CSV file."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.files import write_bytes


class Tabular:
    """A user's name is never the start of a column's, so a spreadsheet takes none for a formula."""

    def columns(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def to_frame(self) -> Any:
        """A pandas data frame."""
        try:
            import pandas
        except ImportError:
            raise InputError("A data frame needs pandas. Install it with: pip install pandas") from None
        return pandas.DataFrame(self.columns())

    def to_csv(self, path: str | Path) -> Path:
        columns, text = self.columns(), io.StringIO()
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows(zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True))
        return write_bytes(path, text.getvalue().encode())
