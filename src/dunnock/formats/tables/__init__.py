"""Tables: delimited text, workbooks, JSON, Parquet and data frames."""
