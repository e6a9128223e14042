"""Write one table in each format and dialect. A table is a dict of lists of text, numbers, dates, booleans and None."""

import csv
import datetime
import gzip
import io
import json

import openpyxl
import pandas as pd
import polars as pl


def rows_of(table):
    return [list(table), *map(list, zip(*table.values(), strict=True))]


def delimited(table, separator=",", mark=".", blank="", flags=("0", "1"), dates="%Y-%m-%d", **dialect):
    def text(value):
        if isinstance(value, bool):
            return flags[value]
        if isinstance(value, datetime.date):
            return value.strftime(dates)
        return blank if value is None else repr(value).replace(".", mark) if isinstance(value, float) else value

    out = io.StringIO()
    csv.writer(out, delimiter=separator, **dialect).writerows(map(text, row) for row in rows_of(table))
    return out.getvalue().encode()


def parquet(table):
    pl.DataFrame(table).write_parquet(out := io.BytesIO())
    return out.getvalue()


def workbook(table, above=()):
    book = openpyxl.Workbook()
    for row in (*above, *rows_of(table)):
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def stata(table):
    frame, dates = pd.DataFrame(table), {}
    for name, values in table.items():
        if any(isinstance(value, datetime.date) for value in values):
            frame[name], dates[name] = pd.to_datetime(frame[name]), "td"
        elif any(isinstance(value, str) for value in values):
            frame[name] = frame[name].fillna("").astype(object)
        else:
            frame[name] = frame[name].astype(float)
    frame.to_stata(out := io.BytesIO(), write_index=False, convert_dates=dates, version=118)
    return out.getvalue()


def json_lines(table):
    header, *rows = rows_of(table)
    return "".join(json.dumps(dict(zip(header, row, strict=True)), default=str) + "\n" for row in rows).encode()


WRITERS = {
    "plain.csv": delimited,
    "tabs.tsv": lambda table: delimited(table, "\t", blank="NA", flags=("FALSE", "TRUE"), lineterminator="\n"),
    "commas.csv": lambda table: b"\xef\xbb\xbf" + delimited(table, ";", ",", flags=("no", "yes"), dates="%d %b %Y"),
    "quoted.csv": lambda table: (
        b"A title\r\r" + delimited(table, blank=".", quoting=csv.QUOTE_ALL, lineterminator="\r")
    ),
    "packed.csv.gz": lambda table: gzip.compress(delimited(table)),
    "table.parquet": parquet,
    "book.xlsx": workbook,
    "titled.xlsx": lambda table: workbook(table, [["A title"], []]),
    "table.dta": stata,
    "table.jsonl": json_lines,
    "packed.jsonl.gz": lambda table: gzip.compress(json_lines(table)),
}
