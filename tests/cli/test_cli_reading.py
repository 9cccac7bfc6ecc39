"""Files as people save them give the clean file's result, or one line that says what is wrong."""

import bz2
import csv
import gzip
import io
import json
import lzma
import math
import uuid
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from cli_support import COLUMNS, fault, run, values, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CLEAN = "label,score,weight,key\n1,1,2,007\n0,0,1500,NA\n1,0.25,1,007\n0,0.5,1.5,NA\n"
LINES = CLEAN.splitlines(keepends=True)
RECORDS = [
    {"label": 1, "score": 1, "weight": 2, "key": "007"},
    {"label": 0, "score": 0, "weight": 1500, "key": "NA"},
    {"label": 1, "score": 0.25, "weight": 1, "key": "007"},
    {"label": 0, "score": 0.5, "weight": 1.5, "key": "NA"},
]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
OPTIONS = f"{COLUMNS} --sample-weight weight --by key --metrics mae"
EXPECTED = [
    {"key": "007", "rows": 2, "mae": pytest.approx(0.75 / 3)},
    {"key": "NA", "rows": 2, "mae": pytest.approx(0.75 / 1501.5)},
]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", 11)


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), row_group_size=3)
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1500", "1.500"),
    "thousands spaces": SEMICOLONS.replace("1500", "1\u202f500,0"),
    "thousands commas": CLEAN.replace("1500", '"1,500"'),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "percent": CLEAN.replace("0.25", "25%"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr, and none at the end": CLEAN.replace("\n", "\r")[:-1],
    "title": 'Scores of "model 3", by label,,,\n,,,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("NA\n", "NA\n\n  \n,,,\n"),
    "header": CLEAN.replace("label,score,weight,key", "#Label, SCORE ,Weight,Key "),
    "spaces": CLEAN.replace(",", " , "),
    "padded": CLEAN.replace("NA\n", "NA\0\n", 1),
    "json array": json.dumps(RECORDS, indent=1),
    "booleans": CLEAN.replace("\n1,", "\nTRUE,").replace("\n0,", "\nFalse,"),
    "joined files": CLEAN.replace("1,0.25", "label,score,weight,key\n1,0.25"),
    "pandas' index": "," + "".join(f"{row - 1}," * (row > 0) + line for row, line in enumerate(LINES)),
    "R's row names": "".join(f'"{row or ""}",{line}' for row, line in enumerate(LINES)),
    "Excel's sep": "sep=;\n" + SEMICOLONS,
    "json": JSON_LINES,
    "json with text for numbers": "\n" + JSON_LINES.replace("0.25", '"0.25"').replace("\n", "\r\n\r\n"),
    "parquet": parquet(pa.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(tmp_path, form):
    assert values("evaluate regression", write(tmp_path, FORMS[form], "data.txt"), OPTIONS) == EXPECTED


@pytest.mark.parametrize(
    "form", ["decimal commas", "bom and crlf", "title", "empty rows", "joined files", "json"]
)
def test_blocks_may_end_anywhere(tmp_path, small_blocks, form):
    assert values("evaluate regression", write(tmp_path, FORMS[form]), OPTIONS) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.GZ", gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode())),
        ("a.jsonl.bz2", bz2.compress(JSON_LINES.encode())),
        ("a.csv.xz", lzma.compress(CLEAN.encode())),
        ("a.parquet.zst", pa.compress(FORMS["parquet"], "zstd", asbytes=True)),
    ],
    ids=["gzip", "bzip2", "xz", "zstd"],
)
def test_compressed_files_whole_and_cut_short(tmp_path, name, content):
    assert values("evaluate regression", write(tmp_path, content, name), OPTIONS) == EXPECTED
    cut_short = write(tmp_path, content[:-12], name)
    assert "cannot be read to its end" in fault("evaluate regression", cut_short, OPTIONS)


def test_parquet_types(tmp_path):
    table = pa.table(
        {
            "label": [True, False, True, False],
            "score": pa.array([1, 0, 0.25, 0.5], pa.float32()),
            "weight": [Decimal(2), Decimal(1500), Decimal(1), Decimal("1.5")],
            "key": pa.array(["007", "NA"] * 2, pa.large_string()).dictionary_encode(),
        }
    )
    assert values("evaluate regression", write(tmp_path, parquet(table)), OPTIONS) == EXPECTED


def test_ids_stored_as_floats_are_the_same_keys(tmp_path):
    table = pa.table({"label": [1] * 3, "score": [1] * 3, "id": [1e10, float("nan"), None]})
    files = [
        write(tmp_path, parquet(table), "a.parquet"),
        write(tmp_path, "label,score,id\n1,1,10000000000\n", "b.csv"),
        write(tmp_path, '{"label": 1, "score": "1", "id": 1e10}\n{"label": 1, "score": 1, "id": NaN}', "c"),
    ]
    found = values("evaluate regression", *files, COLUMNS, "--by id --metrics rows")
    assert found == [{"id": "10000000000", "rows": 3}, {"id": None, "rows": 3}]


def test_one_id_has_one_spelling(tmp_path):
    keys = ["100000", "100000.0", "1e+05", "007", "7", "7.00", "1.1", "1.10", "1e5", "True"]
    path = write(tmp_path, "label,score,id\n" + "".join(f"1,1,{key}\n" for key in keys))
    found = {group["id"]: group["rows"] for group in values("evaluate regression", path, COLUMNS, "--by id")}
    assert found == {"100000": 3, "7": 2, "007": 1, "1.1": 1, "1.10": 1, "1e5": 1, "True": 1}
    both = write(tmp_path, "label,score,id\n1,1,True\n1,1,true\n")
    assert "one spelling" in fault("evaluate regression", both, COLUMNS, "--by id")


@pytest.mark.parametrize(
    "content",
    [
        "label,score,id\n1,1,1.23457E+15\n",
        parquet(pa.table({"label": [1], "score": [1], "id": pa.array([2.0**24], pa.float32())})),
        parquet(pa.table({"label": [1], "score": [1], "id": [2.0**53]})),
    ],
    ids=["spreadsheet", "float32", "float64"],
)
def test_ids_that_have_lost_digits_are_refused(tmp_path, content):
    assert "has lost digits" in fault("evaluate regression", write(tmp_path, content), COLUMNS, "--by id")


def test_a_score_at_the_threshold_is_negative_in_any_format(tmp_path):
    narrow = parquet(pa.table({"label": [0], "score": pa.array([0.3], pa.float32())}))
    for content in narrow, "label,score\n0,0.3\n":
        assert (
            values("evaluate binary", write(tmp_path, content), COLUMNS, "--threshold 0.3")["accuracy"] == 1
        )


def test_a_folder_as_spark_writes_it(tmp_path):
    (tmp_path / "day=1").mkdir()
    write(tmp_path, "", "_SUCCESS")
    write(tmp_path, b"crc\0\xff", "day=1/.part-1.csv.crc")
    write(tmp_path, "", "day=1/part-0.csv")
    write(tmp_path, "".join(LINES[:3]), "day=1/part-1.csv")
    write(tmp_path, gzip.compress(b""), "day=1/part-2.csv.gz")
    write(tmp_path, "".join([LINES[0], *LINES[3:]]), "day=1/part-3.csv")
    assert values("evaluate regression", tmp_path, OPTIONS) == EXPECTED
    assert "named twice" in fault("evaluate regression", tmp_path, tmp_path / "day=1", OPTIONS)
    (tmp_path / "_delta_log").mkdir()
    assert "a Delta or Hudi table" in fault("evaluate regression", tmp_path, OPTIONS)


def spark_vectors(*vectors):
    rows = [{"type": 1, "size": None, "indices": None, "values": None} | each for each in vectors]
    return parquet(pa.table({"label": [1] * len(rows), "p": rows}))


@pytest.mark.parametrize(
    "content",
    [
        spark_vectors({"values": [0.25, 0.75]}),
        '{"label": 1.0, "p": {"type": 1, "values": [0.25, 0.75]}}\n',
        'label,p\n1,"[0.25,0.75]"\n',
    ],
    ids=["parquet", "json", "csv"],
)
def test_vectors_whole_and_by_item(tmp_path, content):
    given = write(tmp_path, content), "--y-true label --y-pred"
    assert values("evaluate multiclass", *given, "p")["log_loss"] == pytest.approx(-math.log(0.75))
    assert values("evaluate binary", *given, "p[1]")["log_loss"] == pytest.approx(-math.log(0.75))
    assert "has no item 2" in fault("evaluate binary", *given, "p[2]")
    assert "is not a list" in fault("evaluate binary", given[0], "--y-true p --y-pred label[0]")


def test_a_sparse_vector_is_not_taken_for_its_values(tmp_path):
    path = write(tmp_path, spark_vectors({"values": [0.5, 0.5]}, {"indices": [1, 2], "values": [0.5, 0.5]}))
    assert "row 2, column 'p': this vector is sparse" in fault("evaluate cluster", path, "--y-pred p")


def test_formats_and_column_orders_mix_in_one_run(tmp_path):
    files = [
        write(tmp_path, "label,score,id\n1,3,9007199254740993\n", "a.csv"),
        write(tmp_path, '{"ID": 9007199254740993, "Score": 2, "Label": 1}\n', "b.jsonl"),
        write(tmp_path, parquet(pa.table({"id": [2**53 + 1], "label": [1], "score": [4]})), "c.parquet"),
    ]
    found = values("evaluate regression", *files, COLUMNS, "--by id --metrics mae")
    assert found == [{"id": "9007199254740993", "rows": 3, "mae": 2}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encodings(tmp_path, encoding):
    path = write(tmp_path, CLEAN.replace("NA", "Zoë").encode(encoding))
    line = {"cp1252": 3, "utf-16": 1}[encoding]
    assert f"line {line}: this is not utf-8 text" in fault("evaluate regression", path, OPTIONS)
    assert values("evaluate regression", path, OPTIONS, "--encoding", encoding)[1]["key"] == "Zoë"


@settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text('a",;\n', max_size=5).map("<{}>".format), min_size=1, max_size=8))
def test_quoted_keys_survive_any_cut(tmp_path, small_blocks, keys):
    csv.writer(text := io.StringIO()).writerows([["key", "label", "score"], *([key, 1, 1] for key in keys)])
    groups = values("evaluate regression", write(tmp_path, text.getvalue()), COLUMNS, "--by key")
    assert {group["key"]: group["rows"] for group in groups} == Counter(keys)


def test_a_quote_inside_a_field_is_a_character(tmp_path):
    path = write(tmp_path, 'label,score,key\n1,1,5" disk\n1,1,"two\nlines"\n1,1,5" disk\n')
    groups = values("evaluate regression", path, COLUMNS, "--by key")
    assert {group["key"]: group["rows"] for group in groups} == {'5" disk': 2, "two\nlines": 1}


HEAD = 'Title\n\nlabel,score,note\n1,0.5,"two\nlines"\n\n,,\n0,0.5,x\n'  # eight lines


@pytest.mark.parametrize("block", [11, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "1,oops,x\n", "line 9, column 'score': 'oops' is not a number"),
        (
            HEAD + "1,,x\n",
            "line 9, column 'score': the value is missing; fill it in, or pass --nan-policy omit",
        ),
        (HEAD + "1,7,x\n", "line 9, column 'score': 7.0 is not a probability from 0 to 1; pass --logits"),
        (HEAD + "2,0.5,x\n", "line 9, column 'label': 2 does not fit"),
        (HEAD + "1,0.5\n", "line 9: the header has 3 fields but this row has 2"),
        (HEAD + '1,0.5,"a\n0,0.5,b\n1,0.5,"c\n', 'line 9: a quote (") is never closed'),
        ('{"label": 1, "score": 0.5}\n\n{"label": 0, "score": "x"}\n', "line 3, column 'score': 'x' is not"),
        ('{"label": 1, "score": 0.5}\n\n{"label": 0, "sc', "line 3: not JSON"),
    ],
    ids=["word", "empty", "range", "third label", "short", "quote", "json value", "json cut short"],
)
def test_faults_name_the_line_that_an_editor_shows(tmp_path, monkeypatch, content, message, block):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", block)
    assert f"data.csv, {message}" in fault("evaluate binary", write(tmp_path, content), COLUMNS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "the file is empty"),
        ("label,scores\n1,1\n", "no column 'score' for --y-pred; did you mean 'scores'?"),
        ("1,0.5\n0,0.2\n", "seems to have no header"),
        (",y,p\n0,1,0.5\n1,0,0.2\n", "there are 'y', 'p'"),
        ("label score\n1 0.5\n", "with commas, tabs or semicolons"),
        ("label,score\n1,1\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("label,score\n1,true5\n", "'true5' is not a number"),
        ("shop,label,score\na,1,2\nb,2,2\nTotal,3,4\n", "line 4: this looks like a row of totals"),
        ('{"label": {"0": 1, "1": 2}, "score": {"0": 1, "1": 5}}', "seems to hold columns"),
        (b"ARROW1\0\0", "Feather"),
        ("label,score,score\n1,1,1\n", "2 columns are named 'score'"),
        (
            "label;score\n2;1,500\n",
            "line 2, column 'score': the ',' in '1,500' may mark decimals or thousands",
        ),
        ("label;score\n2;1.500\n", "pass --decimal"),
        ("label;score\n2,5;1\n2;1.5\n", "line 3, column 'score': '1.5' has a decimal point"),
        ("shop,label,score\na,1,2\nb,2,2\nc,3,3\nTotal,6,7\n", "line 5: this looks like a row of totals"),
        ('[\n {"label": 1, "score": 1},\n {"label": 1, "sc', "item 2: the array is cut short"),
        ('[{"label": 1, "score": 1}, {"label": 1, "score": "x"}]', "item 2, column 'score'"),
        (JSON_LINES * 300 + "null\n", "line 1201: not a JSON object"),
        (JSON_LINES + '{"label": ' + "[" * 100_000 + "\n", "line 5: a value is too deeply nested"),
        (FORMS["parquet"][:-20], "damaged or still being written"),
        (parquet(pa.table({"label": [1] * 5, "score": [1, 1, 1, 1, None]})), "row 5, column 'score'"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "bytes",
)
def test_wrong_and_ambiguous_files(tmp_path, content, message):
    assert message in fault("evaluate regression", write(tmp_path, content), COLUMNS)


def test_a_null_line_is_refused_wherever_a_block_starts(tmp_path, small_blocks):
    content = JSON_LINES * 300 + " null\n" * 500
    assert "line 1201: not a JSON object" in fault("evaluate regression", write(tmp_path, content), COLUMNS)


def test_an_endless_row_is_refused(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("aggregators.cli.readers.source.LONGEST_ROW", 100)
    path = write(tmp_path, "label,score\n1," + "1" * 200)
    assert "line 2: the row is longer than" in fault("evaluate regression", path, COLUMNS)


@pytest.mark.parametrize(("mark", "mae"), [(",", 0.5), (".", 1498)])
def test_decimal_settles_the_doubt(tmp_path, mark, mae):
    path = write(tmp_path, "label;score\n2;1,500\n")
    assert values("evaluate regression", path, COLUMNS, "--decimal", mark)["mae"] == mae


def window_of(folder, time, options=""):
    if isinstance(time, str):
        path = write(folder, f'label,score,t\n1,1,"{time}"\n')
    else:
        path = write(folder, parquet(pa.table({"label": [1], "score": [1], "t": [time]})))
    return "evaluate regression", path, COLUMNS, "--time t --window 1m", options


@pytest.mark.parametrize(
    ("time", "options"),
    [
        ("2024-03-13T14:05:09", ""),
        ("2024-03-13 15:05:09.123456789+01:00", ""),
        ("2024-03-13 14:05:09 UTC", ""),
        ("2024/3/13 14:05", ""),
        ("13.03.2024 14:05:09,5", ""),
        ("13/03/2024 14:05", ""),
        ("3/13/2024 2:05:09 PM", ""),
        ("Wed, 13 Mar 2024 09:05:09 -0500", ""),
        ("March 13, 2024 14:05", ""),
        ("3/13/24 14:05", "--time-format mdy"),
        ("1710338709000", "--time-format ms"),
        ("45364.5868055555", "--time-format excel"),
        ("202403131405", "--time-format %Y%m%d%H%M"),
        (datetime(2024, 3, 13, 14, 5, tzinfo=UTC), ""),
    ],
)
def test_spellings_of_a_time(tmp_path, time, options):
    assert values(*window_of(tmp_path, time, options))[0]["window"] == "2024-03-13T14:05:00Z"


def test_dates_and_seconds(tmp_path):
    assert values(*window_of(tmp_path, date(2024, 3, 13)))[0]["window"] == "2024-03-13T00:00:00Z"
    after_midnight = window_of(tmp_path, "1/2/2024 12:30 AM", "--time-format dmy")
    assert values(*after_midnight)[0]["window"] == "2024-02-01T00:30:00Z"
    assert values(*window_of(tmp_path, "130.5"))[0]["window"] == 120


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("01/02/2024", "--time-format dmy or mdy"),
        ("45364", "--time-format excel"),
        ("20240313", "--time-format %Y%m%d"),
        ("1710338709000", "--time-format ms"),
        ("2024-02-30", "is not a known spelling"),
        ("2024-03-13 14:05 EST", "is not a known spelling"),
        ("two\nlines", "is not a known spelling"),
        ("", "missing"),
        ("#N/A", "missing"),
    ],
)
def test_doubtful_times(tmp_path, time, message):
    line = fault(*window_of(tmp_path, time))
    assert "line 2, column 't'" in line
    assert message in line


def test_the_decimal_mark_cannot_change_between_blocks(tmp_path, small_blocks):
    path = write(tmp_path, "label\tscore\n" + "1\t1.500\n" * 4 + "1\t1\n" * 4 + "1\t0,5\n")
    assert "line 10, column 'score': '0,5'" in fault("evaluate regression", path, COLUMNS, "--jobs 1")


def workbook(**sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_workbooks(tmp_path):
    rows = [[], ["Scores"], [], list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
    path = write(tmp_path, workbook(notes=[["Read me"]], scores=rows), "a.xlsx")
    assert values("evaluate regression", path, OPTIONS) == EXPECTED
    path = write(tmp_path, workbook(good=rows, bad=[*rows, [1, "x", 1, "a"]]), "a.xlsx")
    assert "choose one with --sheet" in fault("evaluate regression", path, OPTIONS)
    assert values("evaluate regression", path, OPTIONS, "--sheet good") == EXPECTED
    assert "row 9, column 'score'" in fault("evaluate regression", path, OPTIONS, "--sheet bad")
    dated = write(tmp_path, workbook(a=[["label", "score", "t"], [1, 1, datetime(2024, 3, 13, 14, 5)]]))
    (window,) = values("evaluate regression", dated, COLUMNS, "--time t --window 1m")
    assert window["window"] == "2024-03-13T14:05:00Z"


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"k": list("aab"), "n": range(3), "label": 1, "score": 2})
    frame.set_index(["k", "n"]).to_excel(path := tmp_path / "a.xlsx", startrow=2, startcol=1)
    groups = values("evaluate regression", path, COLUMNS, "--by k")
    assert {group["k"]: group["rows"] for group in groups} == {"a": 2, "b": 1}


NESTED = [{"label": 1, "model": {"out": {"score": 3}, "name": "a"}}, {"label": 1, "model": None}]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, NESTED)),
        json.dumps(NESTED).replace("3", '"3"'),
        json.dumps(NESTED, indent=2),
        parquet(pa.Table.from_pylist(NESTED)),
    ],
    ids=["lines", "array", "indented array", "parquet"],
)
def test_nested_fields_by_dotted_path(tmp_path, small_blocks, content):
    command = "evaluate regression", write(tmp_path, content), "--y-true label --y-pred"
    (group,) = values(*command, "model.out.score --by model.name --nan-policy omit")
    assert (group["model.name"], group["mae"], group["total_skipped"]) == ("a", 2, 1)
    assert "such as 'model.out.score'" in fault(*command, "model.out")


@pytest.mark.parametrize("block", [1000, 1 << 20])
def test_json_fields_that_first_appear_late(tmp_path, monkeypatch, block):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", block)
    late = [{"y_true": 0, "y_pred": p, "Key": "a", "sample_weight": w} for p, w in ((2, 3), (6, 1))]
    content = '{"y_true": 0, "y_pred": 1}\n' * 1100 + "\n".join(map(json.dumps, late))
    command = "evaluate regression", write(tmp_path, content)
    assert values(*command, "--nan-policy omit --metrics mae") == {"mae": 3, "skipped": 1100}
    assert "sample_weight" in fault(*command)
    command = "evaluate regression", write(tmp_path, content.replace("sample_weight", "w"))
    assert [(g["key"], g["rows"]) for g in values(*command, "--by key")] == [("a", 2), (None, 1100)]
    assert "no column 'kee' for --by" in fault(*command, "--by kee")


def test_a_folders_names_are_columns(tmp_path):
    for number, country in enumerate(["DE", "C%C3%B4te%20d%27Ivoire", "__HIVE_DEFAULT_PARTITION__", "007"]):
        (folder := tmp_path / "day=2024-03-13" / f"country={country}").mkdir(parents=True)
        write(folder, parquet(pa.table({"label": [0], "score": [number]})), "part-0.parquet")
    found = values("evaluate regression", tmp_path, COLUMNS, "--by country --time day --window 1d")
    assert {g["country"]: g["mae"] for g in found} == {"DE": 0, "Côte d'Ivoire": 1, None: 2, "007": 3}
    assert {g["window"] for g in found} == {"2024-03-13T00:00:00Z"}


@pytest.mark.parametrize("block", [11, 1 << 20])
@pytest.mark.parametrize(
    "keys",
    [
        {r'"say \"hi\", ok"': 'say "hi", ok', r"a\b": r"a\b", r'"c,\\"': "c,\\"},
        {r'"5\""': '5"', "plain": "plain"},
        {'"two\n\\"lines\\""': 'two\n"lines"'},
        {r'"C:\"': "C:\\", r'"a\""b"': r"a\"b", '"x""y"': 'x"y'},
    ],
    ids=["spark", "at the end", "two lines", "standard"],
)
def test_quotes_escaped_by_a_backslash(tmp_path, monkeypatch, keys, block):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", block)
    path = write(tmp_path, "key,label,score\n" + "".join(f"{key},1,1\n" for key in keys))
    assert {g["key"] for g in values("evaluate regression", path, COLUMNS, "--by key")} == set(keys.values())


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('"","",""\n"1",1,2\n"2",1,4\n', "--y-true 2 --y-pred 3"),
        ('"","y",""\n"1",1,2\n"2",1,4\n', "--y-true y --y-pred #3"),
        ('"y"\t"p"\n"1"\t1\t2\n"2"\t1\t4\n', "--y-true y --y-pred p"),
        ("x,x\n1,2\n1,4\n", "--y-true 1 --y-pred 2"),
        (",0,1\n0,1,2\n1,1,4\n", "--y-true 0 --y-pred 1"),
        ("1;1;2;2\n1;1;4;4\n", "--y-true 1-2 --y-pred 3-4 --no-header"),
    ],
)
def test_columns_by_number(tmp_path, content, options):
    assert values("evaluate regression", write(tmp_path, content), options)["mae"] == 2


@pytest.mark.parametrize(
    "content",
    [
        "1,0.5\n0,0.2\n",
        "1,2\n2,1\n",
        "3,3\n2,1\n1,1\n",
        "a,b\na,a\nb,b\n",
        "c,d,1\na,a,2\nb,b,3\n",
        "c,d\na,a\nb,b\n",
        "2,1,a\n1,2,b\n",
    ],
)
def test_a_first_row_is_not_lost_as_a_header(tmp_path, content):
    assert "--no-header" in fault("evaluate multiclass", write(tmp_path, content), "--y-true 1 --y-pred 2")


def test_names_above_numbers_are_a_header(tmp_path):
    path = write(tmp_path, "gold,answer,id\na,a,1\nb,a,2\n")
    assert values("evaluate multiclass", path, "--y-true 1 --y-pred 2")["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('"label" "score"\n"1" 1 2\n"2" 3 6\n', COLUMNS),
        ('"label"\t"score"\n"Mazda RX4"\t1\t2\n"Fiat 128"\t3\t6\n', COLUMNS),
    ],
)
def test_tables_from_r(tmp_path, content, options):
    assert values("evaluate regression", write(tmp_path, content), options)["mae"] == 2


@pytest.mark.parametrize(
    "last", [",7,8", "Gesamt,7,8", "All,7.001,8", ",7,8\n,2.33,2.67", ",2.3333333,2.6666667"]
)
@pytest.mark.parametrize("block", [24, 1000])
def test_closing_rows_without_a_known_name(tmp_path, monkeypatch, last, block):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", block)
    path = write(tmp_path, f"shop,label,score\na,1,2\nb,2,2\nc,4,4\n{last}\n")
    assert "line 5: this looks like a row of" in run("evaluate regression", path, COLUMNS).stderr


@pytest.mark.parametrize(
    "rows", ["a,0,0\nb,1,1\nc,2,2\nd,3,3\n", "a,1,1\nb,3,3\n,2,2\n", ",0.12345,0.12345\n" * 4]
)
def test_sums_and_means_by_chance_are_rows(tmp_path, rows):
    assert values("evaluate regression", write(tmp_path, "k,label,score\n" + rows), COLUMNS)["mae"] == 0


def test_a_map_of_scores_is_refused(tmp_path):
    scores = pa.array([[("cat", 0.5)]], pa.map_(pa.string(), pa.float64()))
    pq.write_table(pa.table({"label": [1], "score": scores}), path := tmp_path / "data.parquet")
    assert "store it as a struct" in fault("evaluate binary", path, COLUMNS)


@pytest.mark.parametrize(
    "other", ['},{"a', "},{", [1, 2], [{"a": 1}, {"a": 2}], [0, {"a": 1}, {"a": 2}], {"a": {}}]
)
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("block", [7, 10_000])
def test_an_array_is_cut_between_its_items_only(tmp_path, monkeypatch, other, indent, block):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", block)
    items = [{"x": other, "label": 0, "score": score, "z": other} for score in (1, 2, 3, 6)]
    path = write(tmp_path, json.dumps(items, indent=indent))
    assert values("evaluate regression", path, COLUMNS, "--metrics rows,mae") == {"rows": 4, "mae": 3}
    items[2]["score"] = "high"
    assert "item 3" in run("evaluate regression", write(tmp_path, json.dumps(items)), COLUMNS).stderr


def test_uuids_are_keys(tmp_path):
    key = uuid.UUID(int=2**127 + 5)
    table = pa.table({"label": [1], "score": [2], "k": pa.array([key.bytes], pa.uuid())})
    pq.write_table(table, path := tmp_path / "data.parquet")
    assert values("evaluate regression", path, COLUMNS, "--by k")[0]["k"] == str(key)


@pytest.mark.parametrize("last", ["Average,2.33,2.7", "mean:,,2.666667", "Total,7,8\nAverage,2.33,2.67"])
def test_closing_rows_of_averages(tmp_path, last):
    path = write(tmp_path, f"shop,label,score\na,1,2\nb,2,2\nc,4,4\n{last}\n")
    assert "line 5: this looks like a row of" in fault("evaluate regression", path, COLUMNS)


@pytest.mark.parametrize(
    "rows", ["Good,1,1\nPoor,3,3\nAverage,5,5\n", "Average,1,1\nPoor,3,3\nAverage,2,2\n"]
)
def test_a_group_may_be_called_average(tmp_path, rows):
    assert values("evaluate regression", write(tmp_path, "k,label,score\n" + rows), COLUMNS)["mae"] == 0


def test_an_unsupported_compression_is_named(tmp_path):
    path = write(tmp_path, b"\x00\x00\x01\xff\xfe", "part-0.csv.snappy")
    assert "Snappy compression is not supported" in fault("evaluate regression", path, COLUMNS)


@pytest.mark.parametrize(
    "content",
    [
        b'label,score,k\n1,2,a\n1,\n1,0.1,3,a\n1,2,"to\n1,x,a\n1,2,\xc3\n1,4,"b"\n',
        b'{"lab\n{"label": 1, "score": 2}\n{"label": 1, "sc{"label": 1}\nnull\n[\n"\xc3\n'
        b'{"label": 1, "score": 4}',
    ],
    ids=["csv", "json"],
)
def test_torn_lines_can_be_skipped_and_counted(tmp_path, content):
    command = "evaluate regression", write(tmp_path, content), COLUMNS, "--skip-bad-lines"
    assert values(*command, "--metrics rows,mae") == {"rows": 2, "mae": 2, "bad_lines": 5}
    assert "2 rows, 5 bad lines" in run(*command).stdout


def test_a_column_of_bad_lines_is_not_skipped(tmp_path):
    path = write(tmp_path, "label,score\n" + "1,7\n" * 5000)
    result = run("evaluate binary", path, COLUMNS, "--skip-bad-lines")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--logits" in result.stderr
