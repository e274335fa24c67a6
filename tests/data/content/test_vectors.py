"""Vector columns, from each form in which they are saved to their principal components."""

import json

import numpy as np
import pandas as pd
import pytest

from gmtctr import InputError
from gmtctr.data.codecs.fields import fit_field
from gmtctr.data.codecs.vectors import MAX_LENGTH
from gmtctr.data.content.columns import Vectors, hash_vectors
from gmtctr.data.content.reduction import Reduction
from gmtctr.data.schema import DataSettings
from gmtctr.io import chunks, table
from gmtctr.io.frames import frame_table
from tests.data.samples import DAY, START, as_typed, day, ten_rows

DATA = DataSettings(path="", label="click")
NAMED = DataSettings(path="", label="click", vectors=["x"])
MATRIX = np.array([[0.5, -1.25, 3e-5], [2, 0, 1], [-0.125, 7, 0.1]], np.float32)
LISTS = [[float(str(number)) for number in line] for line in MATRIX]


def column_of(cells):
    matrix = np.array([cell for cell in cells if cell], np.float32)
    source = np.where(present := [bool(cell) for cell in cells], np.cumsum(present) - 1, -1)
    hashes = np.append(hash_vectors(matrix), np.uint64(0))
    return Vectors(matrix.shape[1], lambda rows: iter([matrix[rows]]), source, hashes)


def items(vectors, **columns):
    return pd.DataFrame({"item": list("xyzw")[: len(vectors)], "e": vectors, **columns})


def check(rows, data=DATA):
    found = fit_field(rows, "x", data).decode(rows, "x")
    assert found.present.tolist() == [True, True, True, False]
    np.testing.assert_array_equal(found.matrix(), np.r_[MATRIX, [[0, 0, 0]]])


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda line: str(tuple(line)),
        lambda line: str(np.array(line)),
        lambda line: repr(np.array(line, np.float32)),
        lambda line: str(list(np.array(line, np.float32))),
        lambda line: f"tensor({line}, device='cuda:0')",
        lambda line: "{" + ",".join(map(str, line)) + "}",
    ],
)
@pytest.mark.parametrize("missing", ["", "[]", "NULL"])
def test_bracketed_text(read, spell, missing):
    check(read(pd.DataFrame({"id": range(4), "x": [*map(spell, LISTS), missing]})))


@pytest.mark.parametrize("cells", [list(MATRIX), LISTS, [LISTS[0], [2, 0, 1], str(LISTS[2])]])
def test_typed_lists(read, reader, column, cells):
    rows = pd.DataFrame({"id": range(4), "x": [*cells, None]})
    check(frame_table(reader.connection, rows, {}, ["x"], []))
    check(read(rows.to_json(orient="records", lines=True), name="rows.jsonl"))
    if not isinstance(cells[2], str):
        check(column(*cells, np.nan))
        check(read(rows, name="rows.parquet"))


@pytest.mark.parametrize("shape", [(1, 3), (3, 1), (1, 1, 3)])
def test_an_array_with_spare_dimensions_is_a_vector(reader, column, shape):
    cells = [*(line.reshape(shape) for line in MATRIX), None]
    check(column(*cells))
    check(frame_table(reader.connection, pd.DataFrame({"x": cells}), {}, ["x"], []))


def test_a_matrix_in_a_cell_is_refused_by_its_row(column):
    with pytest.raises(InputError, match=r"row 2: column 'x' has an array of shape \(3, 3\)"):
        column(MATRIX[0], MATRIX)


@pytest.mark.parametrize("mark", " |,")
def test_a_named_column_needs_no_brackets(column, mark):
    check(column(*(mark.join(map(str, line)) for line in LISTS), ""), NAMED)


@pytest.mark.parametrize("mark", [";", "; ", "|", " "])
def test_decimal_commas(column, mark):
    check(column(*(mark.join(map(str, line)).replace(".", ",") for line in LISTS), ""), NAMED)


def test_a_long_vector_of_zeros_is_missing_even_if_the_file_starts_with_many(column):
    rows = column(*np.r_[np.zeros((300, 8)), np.eye(8) / 2])
    found = fit_field(rows, "x", DATA).decode(rows, "x")
    assert found.present.tolist() == [False] * 300 + [True] * 8
    short = column([0, 0, 0], [1, 0, 2])
    assert fit_field(short, "x", NAMED).decode(short, "x").present.all()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([[1, 2], [3, 4]], "list"),
        ([[1.0, 2.0], [3.0, 4.0]], "list"),
        ([["a", "1.5"], ["b", "2.5"]], "list"),
        ([[7.5, 8.0], [9.0], [7.0, 7.5, 8.0]], "list"),
        ([np.arange(2 + k % 20) + k / 101 for k in range(100)], "list"),
        (["(16,[0,9],[0.5,0.25])", "(16,[1,3],[0.5,0.75])"], "list"),
        (["0.5|0.25", "0.75|1"], "list"),
        (["(0.5, 1.5]", "[1.5, 2.5)"], "categorical"),
    ],
)
def test_what_is_no_vector_unless_it_is_named(column, cells, kind):
    assert fit_field(column(*cells), "x", DATA).kind == kind


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([0.5, 1.5], "a vector of 2 numbers, where the others have 3"),
        ([0.5, float("nan"), 1.5], "a vector with NaN"),
        ([None, None, None], "a vector with NaN"),
        ([0.5, 1e60, 1.5], "a vector with NaN, infinity"),
        ("(3,[0],[0.5])", "a vector with .* dense list"),
        ("[0.5 ... 1.5]", "a vector with .* cut short"),
    ],
)
def test_a_faulty_vector_is_refused_by_its_row_unless_that_is_left_out(read, column, cell, message):
    cells = [*LISTS, *LISTS, cell]
    lines = "\n".join(json.dumps({"id": k, "x": own}) for k, own in enumerate(cells))
    for rows in (column(*cells), read(lines, name="rows.jsonl")):
        assert fit_field(rows, "x", DATA).kind == "vector"
        assert fit_field(rows.take(np.arange(6)), "x", DATA).kind == "vector"
        codec = fit_field(rows, "x", NAMED)
        with pytest.raises(InputError, match=f"row 7: column 'x' has {message}"):
            codec.decode(rows, "x")
        found = codec.decode(rows.take(np.array([2, 0, 2])), "x")
        np.testing.assert_array_equal(found.matrix(), MATRIX[[2, 0, 2]])


def test_limits_and_contradictions(column, load):
    with pytest.raises(InputError, match="limit is 8,192"):
        fit_field(column(np.full(MAX_LENGTH + 1, 0.5)), "x", DATA)
    with pytest.raises(InputError, match="has no vector in any row"):
        fit_field(column("", "[]"), "x", NAMED)
    with pytest.raises(InputError, match=r"data.vectors: 'f' is not a context"):
        load(files={"i.parquet": items(LISTS)}, items="i.parquet", vectors=["f"])
    with pytest.raises(InputError, match=r"Take it out of data.outcomes"):
        load(outcomes=["e"], vectors=["e"])
    twice = pd.concat([items(LISTS), items(LISTS[::-1])])
    with pytest.raises(InputError, match="row 4: ID 'x' has another 'e'"):
        load(files={"i.parquet": twice}, items="i.parquet")


def test_the_components_are_those_of_a_singular_value_decomposition():
    random = np.random.default_rng(0)
    matrix = (5 + random.normal(size=(300, 40)) * 0.8 ** np.arange(40)).astype(np.float32)
    column = column_of([*matrix.tolist(), None])
    reduction = Reduction.fit(column, np.arange(301) != 0, 4)
    centre = matrix[1:].mean(axis=0)
    expected = (matrix - centre) @ np.linalg.svd(matrix[1:] - centre)[2][:4].T
    expected /= np.sqrt((expected[1:] ** 2).sum(axis=1).mean())
    found = Reduction.from_table(reduction.to_table())(column)
    np.testing.assert_allclose(np.abs(found[:-1]), np.abs(expected), atol=1e-4)
    assert not found[-1].any()
    assert np.linalg.norm(reduction(column_of([[1e9] * 40]))) == pytest.approx(4)

    wider = Reduction.fit(column, np.arange(301) < 150, 40)
    turned = wider(column)[:-1] @ wider.change_to(reduction) - found[:-1]
    np.testing.assert_allclose(turned - turned.mean(axis=0), 0, atol=1e-3)


@pytest.mark.parametrize("far", [-9999, 1e30])
def test_one_far_vector_leaves_the_others_their_components(far):
    matrix = np.random.default_rng(0).normal(size=(300, 16))
    column = column_of([*matrix.tolist(), [far] * 16])
    found = Reduction.fit(column, np.ones(301, bool), 16)(column)[:-1]
    assert found.shape[1] == 16
    assert (found**2).sum(axis=1).mean() > 0.7


def test_two_models_embeddings_are_refused_with_a_remedy_that_works(load):
    files = {"i.parquet": items([np.arange(length) / 7 for length in (8, 16, 8, 16)])}
    with pytest.raises(InputError, match="Give them all one length") as refusal:
        load(files=files, items="i.parquet", vectors=["e"])
    lists = as_typed(str(refusal.value).rpartition(" add ")[2].removesuffix(".")).lists
    fields = load(files=files, items="i.parquet", lists=lists).entities["item"].encoders.fields
    assert fields[1].kind == "list"


@pytest.mark.parametrize("last", [[0.5, np.nan, 1.5], [0.5, 1.5]])
def test_a_faulty_vector_is_refused_in_a_column_that_is_not_named_too(load, last):
    cells = [*np.random.default_rng(0).normal(size=(59, 3)).tolist(), last]
    table = pd.DataFrame({"item": [*"xyzw", *map(str, range(56))], "e": cells})
    with pytest.raises(InputError, match="row 60: column 'e' has a vector"):
        load(files={"i.parquet": table}, items="i.parquet")
    with pytest.raises(InputError, match="row 10: column 'c' has a vector"):
        load(ten_rows(c=cells[-10:]), path="a.parquet", context=["c"])


def test_only_items_of_training_rows_are_fitted_on(load):
    def encoded(last):
        dataset = load(files={"i.parquet": items([*LISTS, last])}, items="i.parquet")
        assert [r.name for r in dataset.relations] == []
        return dataset.entities["item"].values.vectors[0]  # NOBODY, w, x, y, z

    one, other = encoded([9.5, 9, 9]), encoded([-4.5, 0, 2])
    np.testing.assert_array_equal(one[2:], other[2:])
    assert one.shape == (5, 2)  # three points span a plane
    assert not one[0].any()
    assert (one[1] != other[1]).all()


def test_vectors_that_never_differ_are_warned_of(load):
    dataset = load(files={"i.parquet": items(LISTS[:1] * 4)}, items="i.parquet")
    assert not dataset.entities["item"].values.vectors[0].any()
    assert any("'e' is empty or the same" in note for note in dataset.notes)


def test_a_row_reads_the_version_before_it(load):
    versions = pd.DataFrame({"item": list("xxxy"), "e": [LISTS[k] for k in (0, 0, 1, 2)]})
    versions["since"] = START + DAY * np.array([-1, 2, 3, -1])
    found = load(files={"i.parquet": versions}, items={"path": "i.parquet", "valid_from": "since"})
    entities = found.entities["item"]
    assert entities.versions.time.tolist() == [day(0) - 1, day(4) - 1, day(0) - 1]
    rows = entities.rows_at(np.full(4, 2), np.array([day(-1), day(0), day(3), day(4)]))
    before, first, same, later = entities.values.vectors[0][rows]
    assert (before.any(), first.any()) == (False, True)
    assert first.tolist() == same.tolist() != later.tolist()


def test_a_log_column_follows_its_rows_in_any_order_and_in_small_pieces(load, monkeypatch):
    cells = [None, *np.random.default_rng(0).normal(size=(9, 5)).tolist()]
    whole = load(ten_rows(e=cells), path="a.parquet", context=["e"]).log.context.vectors[0]
    monkeypatch.setattr(chunks, "CHUNK", 4)
    monkeypatch.setattr(table, "_PIECE", 3)
    pieces = load(ten_rows(e=cells)[::-1], path="b.parquet", context=["e"]).log.context.vectors[0]
    np.testing.assert_array_equal(pieces, whole)
    assert whole.any(axis=1).tolist() == [False] + [True] * 9
