"""A HEPData table, written in each of the site's three download formats."""

import csv
import io

import numpy as np
import uproot
from ruamel.yaml import YAML
from uproot.writing.identify import to_TAxis, to_TH1x


def dump(content):
    stream = io.StringIO()
    YAML(typ="safe", pure=True).dump(content, stream)
    return stream.getvalue()


def th1(edges, contents, sumw2=None, entries=None, x_title="", y_title=""):
    """Return a ROOT histogram. `contents` and `sumw2` include the underflow and the overflow."""
    edges, contents = np.array(edges, dtype=float), np.asarray(contents)
    x = to_TAxis("xaxis", x_title, len(edges) - 1, edges[0], edges[-1], edges)
    y = to_TAxis("yaxis", y_title, 1, 0.0, 1.0)
    entries = float(contents.sum() if entries is None else entries)
    sumw2 = None if sumw2 is None else np.array(sumw2, dtype=float)
    return to_TH1x(None, "", contents, entries, 0, 0, 0, 0, sumw2, x, y)


def _title(variable):
    header = variable["header"]
    return header["name"] + (f" [{header['units']}]" if "units" in header else "")


def _sides(row, label):
    error = next((e for e in row.get("errors", []) if e["label"] == label), {"symerror": 0})
    if "asymerror" in error:
        return error["asymerror"]["plus"], error["asymerror"]["minus"]
    return error["symerror"], f"-{error['symerror']}"


def _labels(variable):
    return dict.fromkeys(e["label"] for row in variable["values"] for e in row.get("errors", []))


def as_csv(table):
    stream = io.StringIO()
    stream.write("#: name: Table 1\n#: description: Over\ntwo lines, 2\n#: data_file: t.yaml\n")
    bins = []
    for x in table["independent_variables"]:
        name, rows = _title(x), x["values"]
        if "low" in rows[0]:
            bins.append([name, *((row["low"] + row["high"]) / 2 for row in rows)])
            bins += [[f"{name} {k.upper()}", *(row[k] for row in rows)] for k in ("low", "high")]
        else:
            bins.append([name, *(row["value"] for row in rows)])
    for y in table["dependent_variables"]:
        for qualifier in y.get("qualifiers", []):
            stream.write(f"#: {qualifier['name']}{',' * len(bins)}{qualifier['value']}\n")
        columns = [*bins, [_title(y), *(row["value"] for row in y["values"])]]
        for label in _labels(y):
            for i, sign in enumerate("+-"):
                columns.append([f"{label} {sign}", *(_sides(r, label)[i] for r in y["values"])])
        csv.writer(stream, lineterminator="\n").writerows([*zip(*columns, strict=True), []])
    return stream.getvalue()


def write_root(table, path):
    """Write a table of one variable whose last bin is open."""
    (x,) = table["independent_variables"]
    edges = [row["low"] for row in x["values"]]

    def filled(values, title):
        contents = np.array([0, *values], dtype=np.float32)
        return th1(edges, contents, contents**2, len(values), _title(x), title)

    def shift(error, value):
        return float(error[:-1]) * value / 100 if str(error).endswith("%") else float(error or 0)

    with uproot.recreate(path) as file:
        for i, y in enumerate(table["dependent_variables"], 1):
            name, rows = f"Table 1/Hist1D_y{i}", y["values"]
            file[name] = filled([row["value"] for row in rows], _title(y))
            for j, label in enumerate(_labels(y), 1):
                for k, side in enumerate(("plus", "minus")):
                    shifts = [shift(_sides(row, label)[k], row["value"]) for row in rows]
                    file[f"{name}_e{j}{side}"] = filled(shifts, f"{label}_{side}".replace(" ", "_"))
