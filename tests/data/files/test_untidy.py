"""Files as people and spreadsheets save them give the clean files' graph."""

import unicodedata

import pytest

from tests.data.files.sample import assert_same, edge_weights, frames, read_object, read_text

NODES, EDGES = frames()


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def with_row(frame, row, at=3):
    lines = text(frame).splitlines()
    return "\n".join([*lines[:at], row, *lines[at:]])


def german(frame):
    thousands = str.maketrans(",.", ".,")
    return text(frame, sep=";", float_format=lambda value: f"{value:,.2f}".translate(thousands))


VARIANTS = {
    "semicolons and decimal commas": lambda f: text(f, sep=";", decimal=","),
    "thousands points": german,
    "thousands commas": lambda f: text(f, float_format="{:,.2f}".format),
    "byte-order mark": lambda f: "\ufeff" + text(f),
    "CRLF": lambda f: text(f).replace("\n", "\r\n"),
    "CR": lambda f: text(f).replace("\n", "\r"),
    "letter case": lambda f: text(f.rename(columns=str.upper)),
    "spaces in the header": lambda f: text(f.rename(columns=" {} ".format)),
    "spaces in cells": lambda f: text(f, sep="|").replace("|", " | "),
    "decomposed accents": lambda f: unicodedata.normalize("NFD", text(f)),
    "empty rows": lambda f: "\n" + with_row(f, "\n  \n,,\n" + "," * (f.shape[1] - 1)) + "\n\n",
    "comments": lambda f: "# made, by hand\n" + with_row(f, "# one, two, three"),
    "header in a comment": lambda f: "# about\n# " + text(f),
    "title": lambda f: "Export of 3 May, final\n\n" + text(f),
    "padded title": lambda f: "Export" + "," * (f.shape[1] - 1) + "\n" + text(f),
    "trailing separator": lambda f: text(f).replace("\n", ",\n"),
    "all at once": lambda f: (
        "\ufeffsep=;\nMy table\n\n" + german(f.rename(columns=str.title))
    ).replace("\n", "\r\n"),
}


@pytest.fixture(scope="module")
def expected():
    return read_object((NODES, EDGES))


@pytest.mark.parametrize("save", VARIANTS.values(), ids=VARIANTS)
def test_variants(tmp_path, expected, save):
    assert_same(read_text(tmp_path, save(NODES), save(EDGES)), expected)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_by_option(tmp_path, expected, encoding):
    files = (text(frame).encode(encoding) for frame in (NODES, EDGES))
    assert_same(read_text(tmp_path, *files, encoding=encoding), expected)


@pytest.mark.parametrize(
    "edges",
    [
        "a b\nb c\n",
        "a\tb\nb c\n",
        "a,b,\nb,c,\n",
        "Friends,\n\na,b\nb,c\n",
        "person,friend\na,b\nb,c\n",
        "% konect\n#comment here\na b\n#b a\nb c",
        "# FromNodeId\tToNodeId\na\tb\nb\tc\n",
    ],
)
def test_an_edge_is_never_taken_for_a_header(tmp_path, edges):
    assert edge_weights(read_text(tmp_path, edges=edges)) == {("a", "b"): 1, ("b", "c"): 1}


def test_long_text_with_line_breaks(tmp_path):
    about = "one, two\nthree, four, five " + "and so on " * 20_000
    graph = read_text(tmp_path, f'id,label,about\na,x,"{about}"\nb,y,\nc,x,\n')
    assert graph.y.tolist() == [0, 1, 0]


def test_ids_may_be_the_usual_names_of_columns(tmp_path):
    graph = read_text(tmp_path, "id,label\nu,x\nv,y\nw,x\n", "u,v\nw,w\n")
    assert edge_weights(graph) == {("u", "v"): 1}


@pytest.mark.parametrize(
    ("nodes", "options", "mean"),
    [
        ("id,label,a\na,x,1.250\nb,y,2.750\nc,x,2\n", {}, 2),
        ("id;label;a;b\na;x;1,250;0,5\nb;y;2,750;1\nc;x;2;1\n", {}, 2),
        ("id;label;a;b\na;x;1.250;0,5\nb;y;2.750;1\nc;x;2000;1\n", {}, 2000),
        ("id;label;a\na;x;1.250\nb;y;2.750\nc;x;2000\n", {"decimal": "comma"}, 2000),
        ("id,label,a\na,x,−1\nb,y,5e0\nc,x,n/a\n", {}, 2),
        ("id,label,a\na,x,-999\nb,y,3\nc,x,1\n", {"missing_values": [-999]}, 2),
        ("id,label,a\na,x,1970-01-02\nb,y,1970-01-04T01:00+01:00\nc,x,\n", {}, 2),
    ],
)
def test_values_of_numbers(tmp_path, nodes, options, mean):
    column = read_text(tmp_path, nodes, **options).schema["columns"][0]
    assert column["fitted"]["mean_"] == [mean]
