"""A row is skipped only on positive evidence, and the user has the last word."""

import numpy as np
import polars as pl
import pytest

import downslope as ds

ROWS = ["a,1,12", "b,2,14", "c,4,18", "d,7,24", "e,9,28"]  # y = 10 + 2x
REGIONS = ["a,112,31", "b,245,47", "c,378,93", "d,431,88", "e,569,120"]


@pytest.fixture
def fit(write):
    def fit(*lines, header="name,x,y", **options):
        return ds.fit(write("\n".join([header, *lines]) + "\n"), **{"target": "y", "features": "x"} | options)

    return fit


@pytest.mark.parametrize("features", ["x", None])
@pytest.mark.parametrize(
    "lines",
    [
        [*ROWS, "Mean,4.6,19.2", "SD,3.36,6.72", "N,5,5"],
        [*ROWS, "", "Median,4,18"],
        [*ROWS, "Min,1,12", "Max,9,28"],
        [*ROWS, "Count,5,5"],
        [*ROWS, "Average,4.6,19.2"],
        [*ROWS, "Total,,100"],
        ["All,23,96", *ROWS],
        ["Total,23,96", *ROWS, "Total,23,96"],
        [*ROWS[:2], "Mean,1.5,13", "N,2,2", *ROWS[2:], "Mean,6.67,23.33", "N,3,3"],
        ["North total,3,26", *ROWS[:2], "South total,20,70", *ROWS[2:]],
        [*ROWS[:2], "Subtotal,3,26", *ROWS[2:], "Subtotal,20,70", "Grand total,23,96"],
        [*ROWS, ",,", "Special value,,", ":,not available,", "p,provisional,"],
        [*ROWS, "", "Special value", ":,not available", "p,provisional"],
        [*ROWS[:2], "# checked twice, by hand, in May, and again", *ROWS[2:]],
    ],
    ids=lambda lines: " ".join(line for line in lines if line not in ROWS),
)
def test_labelled_rows_and_notes_are_skipped(fit, lines, features):
    model = fit(*lines, features=features, ignore="name")
    assert (model.rows, model.rows_dropped, model.coefficients) == (5, 0, pytest.approx({"x": 2}))
    assert len(model.notes) == 1


def test_labels_in_a_column_of_numbers(fit):
    labels = ["Mean,19", "SD,7", "N,5", "Min,12", "Max,28", "Median,18"]
    model = fit(*(row[2:] for row in ROWS), *labels, header="x,y")
    assert (model.rows, model.coefficients) == (5, pytest.approx({"x": 2}))
    assert "lines 7-12 ('Mean', 'SD'" in model.notes[0]


@pytest.mark.parametrize(
    "lines",
    [
        ["Union,1735,379", *REGIONS],
        [*REGIONS, ",1735,379"],
        ["Union,1735,379", "North,357,78", *REGIONS[:2], "South,1378,301", *REGIONS[2:]],
        ["Union,1735,379", *REGIONS[:2], "North total,357,78", *REGIONS[2:], "South total,1378,301"],
        [*REGIONS[:2], ",357,78", *REGIONS[2:], ",1378,301"],
    ],
)
def test_sums_beyond_doubt_need_no_label(fit, lines):
    assert fit(*lines).coefficients == pytest.approx(fit(*REGIONS).coefficients)


def test_a_sum_of_some_of_the_rows_is_asked_about(fit):
    lines = ["Union,1735,379", "Core,1059,244", *REGIONS, "f,300,61", "g,150,22"]
    with pytest.raises(ds.InputError, match=r'line 2 of .*table\.csv.*skip_lines="2-3".*keep_lines="2-3"'):
        fit(*lines)
    with pytest.raises(ds.InputError, match='skip_lines="3-4"'):
        fit("Places,,", *lines)
    assert (fit(*lines, skip_lines="2-3").rows, fit(*lines, keep_lines=[2, 3]).rows) == (7, 9)


def test_an_average_that_is_not_borne_out_is_asked_about(fit):
    with pytest.raises(ds.InputError, match=r"'average'.*skip_lines=\"7\""):
        fit(*ROWS, "average,3,16")
    with pytest.raises(ds.InputError, match=r"'Total'.*keep_lines=\"7\""):
        fit(*ROWS, "Total,3,16")
    assert fit(*ROWS, "Total,3,16", keep_lines="7-").rows == 6


def test_rows_below_the_summary_of_the_table_are_asked_about(fit):
    lines = [*ROWS, "Mean,4.6,19.2", "CV,0.73,0.35", "N,5,5"]
    with pytest.raises(ds.InputError, match='skip_lines="8-9"'):
        fit(*lines)
    assert fit(*lines, skip_lines="8-9").rows == 5


def test_a_title_is_no_short_header(fit):
    assert fit("name,2019,2020", *ROWS, header="Sales,by year", target="2020", features="2019").rows == 5


@pytest.mark.parametrize("last", ["SD", "Max", "N", "Total Recall", "Mean Girls"])
def test_a_name_that_sounds_like_a_summary_is_data(fit, last):
    model = fit(*ROWS, f"{last},5,20")
    assert (model.rows, model.notes) == (6, [])


def test_one_title_beside_small_numbers_is_data(fit):
    assert fit("a,1,1", "b,2,1", "Total Recall,3,2", "d,4,7", "e,5,1").rows == 5


def test_a_level_called_total_is_data():
    rng = np.random.default_rng(0)
    table = {"year": np.repeat(np.arange(1990, 2020), 2), "kind": ["Partial", "Total"] * 30, "y": rng.normal(size=60)}
    model = ds.fit(table, target="y")
    assert model.rows == 60
    assert np.isfinite(model.predict({"year": [2020] * 3, "kind": ["Partial", "Partial", "Total"]})).all()


@pytest.mark.parametrize("seed", range(12))
def test_series_keep_every_row(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(12, 90))
    table = {
        "time": 1_700_000_000 + 60 * np.arange(n),
        "invoice": 100_000 + np.cumsum(rng.integers(1, 9, n)),
        "dose": np.arange(n) % 3 + 1,
        "size": np.sort(rng.lognormal(5, 2, n)).round(),
        "y": np.cumsum(rng.poisson(3, n)),
    }
    assert ds.fit(table, target="y").rows == n


def test_the_sum_of_a_large_table_is_found_in_pieces(write, shrink, monkeypatch):
    table = pl.DataFrame(np.random.default_rng(0).integers(1, 900, (3000, 2)), ["x", "y"])
    shrink()
    monkeypatch.setattr("downslope.tables.reading.summaries.finder.MANY_ROWS", 100)
    assert ds.fit(write(pl.concat([table.sum(), table]).write_csv()), target="y").rows == 3000


def test_ditto_marks_repeat_the_cell_above(fit):
    for mark in ('"', '""""', ' " '):
        lines = ['1,"north, far",2', f"2,{mark},4", f"3,{mark},6", "4,south,9", f"5,{mark},11", '7,"north, far",14']
        model = fit(*lines, header="x,site,y", features=None)
        assert (model.rows, model.coefficients) == (6, pytest.approx({"x": 2, "site=south": 1}))


def test_a_cell_of_several_lines_holds_no_comment_or_ditto(fit):
    model = fit(*ROWS, '"notes\n# heading\n",5,20', "z,6,22")
    assert (model.rows, model.notes) == (7, [])
    model = fit("1,12,a", '2,14,"', 'b, c, d"', '3,16,","', '4,18,"', "", 'e"', "5,20,a", header="x,y,name")
    assert (model.rows, model.notes) == (5, [])
    assert fit(*ROWS, '"two\nlines",5,99', "z,6,22", skip_lines=7).coefficients == pytest.approx({"x": 2})


def test_a_comment_never_shifts_the_names(fit):
    rows = [f"{x} {10 + 2 * x} {x % 2} 0.5 {x % 3}" for x in range(1, 8)]
    with pytest.raises(ds.InputError, match=r"comment on line 1 .*header_row=0"):
        fit(*rows, header="#  x  y  of days")
    by_position = fit(*rows, header="#  x  y  of days", header_row=0, target="column_2", features="column_1")
    assert by_position.coefficients == pytest.approx({"column_1": 2})
    assert fit(*rows, header="# From the log, as it was\n# x y a b c").coefficients == pytest.approx({"x": 2})
    assert fit("#1,1,12", "#2,2,14", "#3,4,18", header="#,x,y").rows == 3


def test_remarks_after_the_last_column(fit):
    rows = [f"{x}   {10 + 2 * x}.0" + "  Provisional" * (x > 6) for x in range(1, 9)]
    assert fit(*rows, header="x   y").rows == 8


def test_stacked_tables_are_named_with_their_lines(fit):
    lines = ["name,x,y", *ROWS, "", "Annual", "name,x,y", "f,20,9", "g,30,7"]
    (note,) = (note for note in fit(*lines, header="Monthly").notes if "Pooled" in note)
    assert "'Monthly' on lines 1-8 and 'Annual' on lines 9-12" in note and 'skip_lines="9-"' in note
    assert fit(*lines, header="Monthly", skip_lines="9-").coefficients == pytest.approx({"x": 2})
    assert fit(*lines, header="Monthly", skip_lines="1-8").rows == 2


@pytest.mark.parametrize("bad", ["z,1,2,3,4", '"z,1,2', "z,oops,2"])
def test_any_line_can_be_skipped(write, shrink, bad):
    path = write("\n".join(["name,x,y", *ROWS * 60, bad, *ROWS * 60]))
    shrink(500)
    with pytest.raises(ds.InputError, match=r'line 302 of .*skip_lines="302"'):
        ds.fit(path, target="y")
    assert ds.fit(path, target="y", skip_lines="302").rows == 600
    assert ds.fit(path, target="y", skip_lines="2-500").rows == 102


def test_lines_of_a_frame_and_of_one_among_several_files(write):
    assert ds.fit({"x": [1, 2, 3, 4], "y": [2, 4, 0, 8]}, "y", skip_lines=3).coefficients == pytest.approx({"x": 2})
    files = [write("\n".join(["name,x,y", *ROWS, "Total,23,96"]), name) for name in ("a.csv", "b.csv")]
    model = ds.fit(files, "y", features="x", skip_lines="b.csv:2")
    assert (model.rows, len(model.notes)) == (9, 1)


@pytest.mark.parametrize("options", [{"skip_lines": "5-3"}, {"keep_lines": "x"}, {"skip_lines": "2-", "keep_lines": 4}])
def test_lines_that_make_no_sense_are_refused(fit, options):
    with pytest.raises(ds.InputError, match=r"[Ll]ines"):
        fit(*ROWS, **options)


def test_rows_to_predict_are_no_footnotes(write):
    model = ds.fit({"degree": ["MSc (2 years)", "(none yet)"] * 2, "y": [4, 1, 6, 3]}, "y")
    assert model.predict(write("degree,y\n(none yet),\n\nMSc (2 years),\n(none yet),\n")) == pytest.approx([2, 5, 2])


def test_a_row_that_was_commented_out_is_fitted_once_it_is_kept(write):
    rows = ["x,y", "1,52", "2,90", "3,71", "4,95", "5,120", "6,118"]
    marked = write("\n".join([*rows[:2], "#2,90", rows[3], "# 4,95", *rows[5:]]), "marked.csv")
    with pytest.raises(ds.InputError, match='keep_lines="3,5"'):
        ds.fit(marked, "y")
    clean = ds.fit(write("\n".join(rows)), "y")
    assert ds.fit(marked, "y", keep_lines="3,5").coefficients == pytest.approx(clean.coefficients)
