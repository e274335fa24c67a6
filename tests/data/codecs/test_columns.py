import numpy as np
import pyarrow as pa
import pytest

from gmtctr.data.codecs.categories import CategoryCodec
from gmtctr.data.codecs.fields import fit_field
from gmtctr.data.codecs.ids import IdCodec, read_training_ids
from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError

MANY = [str(number) for number in range(1, 31)]


def settings(**values):
    return DataSettings(path="", label="x", **values)


def read_numbers(table, name, data):
    """As in training. The codec that is stored must read the same."""
    codec, numbers = NumberCodec.fit(table, name, data.decimal)
    np.testing.assert_array_equal(codec.decode(table, name), numbers)
    return numbers


def read_labels(table, data):
    return LabelCodec.fit(table, "x", data.threshold, data.decimal).decode(table, "x")


def guess_kind(*args, **options):
    return fit_field(*args, **options).kind


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (["1.5", "-2", "+.5", "1E3", "−3", "１２．５"], [1.5, -2, 0.5, 1000, -3, 12.5]),
        (["1,234.5", "$3", "12%"], [1234.5, 3, 12]),
        (["1.234,5", "0,25", "3 €"], [1234.5, 0.25, 3]),
        (["1 234 567", "1'000"], [1234567, 1000]),
        (["(3.0)", "($1,200.5)", "4.5-", "2"], [-3, -1200.5, -4.5, 2]),
        (["", "NA", "NaN", "null", "1"], [np.nan] * 4 + [1]),
    ],
)
def test_number_spellings(column, text, expected):
    np.testing.assert_array_equal(read_numbers(column(*text), "x", settings()), expected)


def test_an_ambiguous_comma_is_settled_by_the_file_or_the_user(read):
    assert read_numbers(read('x,y\n"1,234",a\n'), "x", settings()) == [1234]
    assert read_numbers(read("x;y\n1,234;a\n"), "x", settings()) == [1.234]
    tabs = read("x\ty\n1,234\ta\n")
    with pytest.raises(InputError, match=r"line 2: column 'x' has '1,234'.*data\.decimal"):
        read_numbers(tabs, "x", settings())
    assert read_numbers(tabs, "x", settings(decimal="comma")) == [1.234]
    assert read_numbers(tabs, "x", settings(decimal="point")) == [1234]


def test_a_point_may_mark_thousands_where_other_columns_have_decimal_commas(read):
    def numbers(other):
        return read_numbers(read(f"x;y\n1.200;{other}\n999;\n"), "x", settings()).tolist()

    assert (numbers("0,5"), numbers("0.5")) == ([1200, 999], [1.2, 999])
    with pytest.raises(InputError, match=r"line 2: column 'x' has '1\.200'.*data\.decimal"):
        numbers("a")
    assert read_numbers(read("x;y\n1,200;0.5\n"), "x", settings()) == [1200]


def test_labels(column):
    table = column("1", "1.0", "TRUE", "yes", "0", "0.0", "False", "n")
    assert read_labels(table, settings()).tolist() == [1] * 4 + [0] * 4
    assert read_labels(column("3.5", "4", "5"), settings(threshold=4)).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (["a", "b"], "categorical"),
        (["1", "2", "3"], "categorical"),
        (["1.5", "2", ""], "numeric"),
        (MANY, "numeric"),
        ([*MANY, "007"], "categorical"),
        ([*MANY, "1234567890123456789"], "categorical"),
        ([*MANY, *"abcdefghij"], "categorical"),
        (["a|b", "c"], "list"),
        (["", ""], "categorical"),
    ],
)
def test_kinds_are_guessed(column, text, kind):
    assert guess_kind(column(*text), "x", settings()) == kind


def test_names_and_settings_overrule_the_values(column, read):
    table = read("shop_id,shopId,paid\n" + "".join(f"{n},{n},{n}\n" for n in MANY))
    kinds = [guess_kind(table, name, settings()) for name in table.columns]
    assert kinds == ["categorical", "categorical", "numeric"]
    assert guess_kind(column(*MANY), "x", settings(categorical=["X"])) == "categorical"
    assert guess_kind(column("1", "2"), "x", settings(numeric=["x"])) == "numeric"
    assert guess_kind(column("1", "2"), "x", settings(), ordered=True) == "numeric"


@pytest.mark.parametrize("stray", ["#DIV/0!", "inf", "about 3"])
def test_a_stray_value_does_not_turn_numbers_into_categories(column, stray):
    with pytest.raises(InputError, match=r"row 7: column 'x' has .*data\.categorical=\[x\]"):
        guess_kind(column("1.5", *MANY[:5], stray), "x", settings())


def test_categories_and_lists(column):
    table = column("9", "9.0", "9,000", "TRUE", "true")
    categories = CategoryCodec().decode(table, "x")
    assert categories.to_pylist() == ["9", "9", "9,000", "true", "true"]
    table = column("a, b,", "", "c")
    lists = fit_field(table, "x", settings(lists={"x": ","})).decode(table, "x")
    assert lists.to_pylist() == [["a", "b"], [], ["c"]]


def test_ids(column):
    def ids(*text, **values):
        return read_training_ids(column(*text), "x", settings(**values).anonymous).to_pylist()

    assert ids("7", "7.0", "007", "1e3") == ["7", "7.0", "007", "1e3"]
    assert ids("7.0", "", "10.0", "-1.0", anonymous=[-1]) == ["7", "", "10", ""]
    for rounded in ("1.23457E+18", 1234567890123456789.0):
        with pytest.raises(InputError, match=r"row 1: .*lost digits"):
            ids(rounded)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        (["3", "guest"], ["3", "3", "3", "", "v3.0"]),
        (["3.0", "guest"], ["3.0", "3.0", "3.0", "", "v3.0"]),
        (["3.0", "3"], ["3.0", "3", "3", "", "v3.0"]),
    ],
)
def test_later_ids_are_spelt_as_in_training(column, known, expected):
    codec = IdCodec.fit(pa.array(known), ("guest",))
    assert codec.decode(column("3.0", "3", 3.0, "guest", "v3.0"), "x").to_pylist() == expected


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("x;y\n0,5;a\n", [1.234, 1.234]),
        ("x;y\n1.000,5;a\n", [1.234, 1234]),
        ("x;y\n0.5;a\n", [1234, 1.234]),
        ("x,y\n5,a\n", [1234, 1.234]),
    ],
)
def test_the_training_file_settles_a_later_ambiguous_number(read, column, log, expected):
    codec = NumberCodec.fit(read(log), "x", None)[0]
    later = column("1,234", "1.234", 1.234, "1,5", "2.5")
    assert codec.decode(later, "x").tolist() == [*expected, 1.234, 1.5, 2.5]


def test_a_number_that_training_does_not_settle_is_refused_whatever_is_beside_it(column):
    codec = NumberCodec.fit(column(0.5), "x", None)[0]
    with pytest.raises(InputError, match=r"row 2: column 'x' has '1,234'.*decimal point"):
        codec.decode(column("1,5", "1,234"), "x")


def test_a_typed_number_has_no_decimal_mark(column, read):
    lines = '{"x": 1.234}\n{"x": "1.234"}\n{"x": "1,234"}\n'
    for table in (column(1.234, "1.234", "1,234"), read(lines, name="rows.jsonl")):
        assert read_numbers(table, "x", settings(decimal="comma")).tolist() == [1.234, 1234, 1.234]
    assert read_numbers(column(*np.float32([0.1])), "x", settings()) == [0.1]
