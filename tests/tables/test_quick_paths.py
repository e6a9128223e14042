"""Each quick way of reading gives what the plain way gives."""

import csv
import io
import json
import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fuzz
from prespec import PrespecError
from prespec_runtime.tables import cells, ordering, reading, table, textfile, texts
from prespec_runtime.tables.single import widened
from prespec_runtime.tables.skeleton import full_records

TEXT = st.text(st.sampled_from('ab0.é😀\0\n"\\\x7f'), max_size=11)


@given(st.lists(st.none() | TEXT | st.sampled_from(["a", "é"]), max_size=4))
def test_the_canonical_form_of_text_is_its_json(values):
    expected = json.dumps(values, ensure_ascii=False, separators=(",", ":")).encode()
    assert table.canonical(pl.Series(values, dtype=pl.String)) == expected


@given(st.sampled_from(["", "document-"]), st.lists(st.tuples(TEXT, st.integers(-1, 1)), min_size=1), st.booleans())
def test_keys_are_sorted_and_matched_as_python_would(prefix, pairs, text_first):
    rows = [(prefix + text, float(number))[:: 1 if text_first else -1] for text, number in pairs]
    for keys in (rows, sorted(set(rows)), [row[:1] for row in rows]):
        distinct = sorted(set(keys))[::2]
        ours, theirs = ([pl.Series(part) for part in zip(*side, strict=True)] for side in (keys, distinct))
        assert ordering.key_order(ours).tolist() == sorted(range(len(keys)), key=keys.__getitem__)
        assert ordering.strictly_ascending(ours) == (keys == sorted(set(keys)))
        assert ordering.matching_rows(ours, theirs).tolist() == [
            distinct.index(k) if k in distinct else -1 for k in keys
        ]


@pytest.mark.parametrize("folded", [False, True])
def test_records_are_found_where_python_finds_them(folded):
    rng, verdicts, empty = random.Random(0), set(), ["", " " * 20, '""']
    plain, odd = [*empty, "a", "1.5", '"a,b"', '"a ""b"", c"', "x" * 70], ["a,b", 'a"b', '"a"b']
    (plain if folded else odd).append('"a\n,\nb"')
    for _ in range(1000):
        rows = [[rng.choice(plain if rng.random() < 0.98 else odd) for _ in range(3)] for _ in range(rng.randint(1, 9))]
        text = "".join(",".join(row) + "\n" for row in rows)
        found = full_records(text.encode(), b",", 3, folded=folded)
        verdicts.add(found is None)
        assert (found is None) == any(set(row) & set(odd) or set(row) <= set(empty) for row in rows), text
        if found:
            reader = csv.reader(io.StringIO(text), strict=True)
            last_lines = range(1, len(found.ends) + 1) if found.last_lines is None else found.last_lines
            assert [(reader.line_num, len(record)) for record in reader] == [(line, 3) for line in last_lines]
    assert verdicts == {True, False}


def test_single_precision_is_widened_as_it_is_spelt():
    rng = np.random.default_rng(0)
    anything = rng.integers(2**32, size=200_000, dtype=np.uint32).view(np.float32)
    usual = [*2.0 ** np.arange(-149, 128), *np.arange(-999, 999) / 100, -0.0, np.inf, None]
    column = pl.concat([pl.Series(anything), pl.Series(usual, dtype=pl.Float32)])
    assert widened(column).equals(column.fill_nan(None).cast(pl.String).cast(pl.Float64))


@given(
    st.lists(st.sampled_from([b"a,b", b"\n", b"\n", b"\r", b"\r\n", b"\xef\xbb\xbf", b"\xc3", b"\xa9"])),
    st.integers(0, 2),
)
def test_plain_lines_are_the_decoded_ones(tmp_path_factory, parts, skipped):
    (path := tmp_path_factory.getbasetemp() / "lines.csv").write_bytes(b"".join(parts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textfile, "_BLOCK", 3)
        quick, decoded = (b"".join(textfile.DataFile(path, name).blocks(skipped)) for name in ("utf-8", "utf-8-sig"))
    assert quick == decoded


def column(rng, usual, odd):
    usual, share = rng.sample(usual, rng.randint(1, len(usual))), rng.choice([0, 0, 0, 0.05])
    return [rng.choice(odd if rng.random() < share else usual) for _ in range(24)]


def drawn_text(rng):
    numbers = (
        ["1", "2.5", "-0.25", "1.200", "1e3", "", "NA", ".", " 3", "nan", '"7"'],
        ["-nan", "inf", "x", "1 ", "#REF!"],
    )
    columns = {
        "id": [rng.choice(["u", "U", "a long prefix "]) + str(at) for at in rng.sample(range(99), 24)],
        "model": column(rng, ["a", "b c", "7", "x-1", '"é\nz"'], ["A", "NA", "", " a", "7.0"]),
        "x1": column(rng, *numbers),
        "x2": column(rng, *numbers),
        "treated": column(rng, rng.choice([["0", "1", "", "NA"], ["true", "no", "1"]]), ["2"]),
        "day": column(rng, ["2019-04-03", "", "3 Apr 2019"], ["17000"]),
    }
    separator = rng.choice(",\t")
    return "".join(separator.join(row) + "\n" for row in [list(columns), *zip(*columns.values(), strict=True)]).encode()


def drawn_parquet(rng):
    def numbers(*dtypes):
        values = column(rng, [0.0, 1.0, 0.1, -1200.0, None, np.nan], [np.inf, 1e17])
        return pl.Series(values, dtype=pl.Float64).cast(rng.choice(dtypes), strict=False)

    days = pl.Series(column(rng, [0, None, -354_285, 2_932_896], [-354_286, 2_932_897]), dtype=pl.Int32).cast(pl.Date)
    columns = {
        "id": rng.sample(range(99), 24),
        "model": numbers(pl.Float64, pl.Int32),
        "x1": numbers(pl.Float64, pl.Float32, pl.Int64, pl.String),
        "x2": numbers(pl.Float64, pl.Float32, pl.Decimal(30, 2), pl.Boolean),
        "treated": numbers(pl.Boolean, pl.Boolean, pl.Boolean, pl.Int8),
        "day": days.cast(rng.choice([pl.Date, pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo")])),
    }
    pl.DataFrame(columns).write_parquet(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(("name", "draw"), [("d.csv", drawn_text), ("d.parquet", drawn_parquet)])
def test_a_table_is_what_the_text_of_each_cell_gives(tmp_path, name, draw):
    def outcome(call, *changes):
        with pytest.MonkeyPatch.context() as patch:
            for change in changes:
                patch.setattr(*change)
            try:
                found = reading.read_table(call, tmp_path / name)
            except PrespecError as error:
                return str(error)
            return found.digest(), found.reading, found.place("x1", 0)

    rng, kinds = random.Random(0), set()
    for _ in range(60):
        (tmp_path / name).write_bytes(draw(rng))
        call = fuzz.declarations()[rng.choice(["keyed", "unkeyed"])]
        quick = outcome(call, (texts, "SAMPLE", 8), (cells, "SAMPLE", 8), (textfile, "_BLOCK", 200))
        assert quick == outcome(call, (reading, "_kinds_to_try", lambda *_: (False, {})))
        kinds.add(type(quick))
    assert kinds == {str, tuple}
