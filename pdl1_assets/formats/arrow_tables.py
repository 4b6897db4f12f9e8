"""Write a table as CSV or Parquet, by the file's suffix."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet


def write_table(path: Path, table: pa.Table) -> None:
    if path.suffix.lower() == ".csv":
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_header="none"))
    else:
        pyarrow.parquet.write_table(table, path)
