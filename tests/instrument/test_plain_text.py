import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from tierwatch.plain_text import argument_fields, arguments_text, csv_text, printable


@given(st.text('=+-@ \t\r\n";,aé\x1b'))
@example("\t=SUM(1)")
def test_no_cell_is_a_formula_or_spills_into_another(text):
    _, (cell, number) = csv.reader(io.StringIO(csv_text(["a", "b"], [{"a": text, "b": -1}])))
    assert cell.isprintable() and not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert number == "-1"


def test_only_a_lone_command_is_shown_bare():
    assert arguments_text({"command": "ls"}) == "ls"
    assert arguments_text({"command": "ls", "cwd": "/"}) == '{"command": "ls", "cwd": "/"}'


def test_characters_that_show_as_nothing_are_spelled_out():
    hidden = "\u202e\u200b\u3164\ufe0f\U000e0041\U000e0101"
    assert printable(f"é{hidden}") == "é" + hidden.encode("unicode_escape").decode()


def test_every_value_is_shown_under_a_path_that_no_other_has():
    arguments = {"a": {"b": "x\ny"}, "a.b": [1, "2"], "c": [{"d": ""}, {}], "e": "1\n\n \n\n\n\n2"}
    assert list(argument_fields(arguments)) == [
        ("a.b", "x\ny"),
        ('"a.b"', '[1, "2"]'),
        ("c[0].d", '""'),
        ("c[1]", "{}"),
        ("e", "1\n[5 blank lines]\n2"),
    ]
