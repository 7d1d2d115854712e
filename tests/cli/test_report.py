"""The HTML page that --report writes."""

import csv
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.texts = source, [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())

    def get_figure(self, title):
        return Page(re.search(f"<figure><h3>{title}.*?</figure>", self.source, re.DOTALL)[0])

    def find(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    def get_points(self):
        return np.array([[float(dot["cx"]), float(dot["cy"])] for dot in self.find("circle")])


@pytest.fixture
def report(cli):
    def fit(*arguments, **options):
        result = cli.json("fit", *arguments, "--report", "page.html", **options)
        page = Page((cli.directory / "page.html").read_text())
        assert not re.search(r"\b(nan|inf)\b", page.source)
        return result, page

    return fit


def test_plots_match_the_data(report, table):
    random = np.random.default_rng(0)
    x = random.normal(size=50)
    y = 2 * x + random.normal(size=50)
    result, page = report(table(x=[*x, ""], y=[*y, 0]), "-y", "y")
    fitted = np.polyval(np.polyfit(x, y, 1), x)
    for title, x_values, y_values in ("Predicted", y, fitted), ("Residuals", fitted, y - fitted):
        dots = page.get_figure(title).get_points()
        assert np.corrcoef(dots[:, 0], x_values)[0, 1] > 0.99999
        assert np.corrcoef(dots[:, 1], y_values)[0, 1] < -0.99999
    assert "{:.6g} to {:.6g}".format(*result["intervals"][0][0]) in page.texts


def test_large_data_is_sampled_uniformly(report, tmp_path):
    x = np.arange(400_000.0)
    np.save(tmp_path / "data.npy", np.c_[x, x + np.sin(x)])
    _, page = report("data.npy", "-y", 2)
    x_values = page.get_figure("Predicted").get_points()[:, 0]
    assert len(x_values) == 2000
    assert np.histogram(x_values, 4)[0].min() > 400
    assert len(page.source) < 400_000


def test_the_ridge_curve_marks_its_lowest_point(report, samples):
    _, page = report("houses.csv", "-y", "price", "--ridge", "gcv")
    figure = page.get_figure("Ridge curve")
    points = [point.split(",") for point in figure.find("polyline")[0]["points"].split()]
    assert figure.get_points()[0, 1] == np.array(points, float)[:, 1].max()


def test_each_row_lies_in_the_region_of_its_predicted_class(cli, report, samples):
    result, page = report("houses.csv", "-y", "district", "-x", "area,age", "-o", "model")
    figure = page.get_figure("Decision boundary")
    regions = np.full((240, 300), -1)
    for path in figure.find("path"):
        if path["class"].startswith("region"):
            for start_process, row, end in re.findall(r"M(\d+) (\d+)H(\d+)", path["d"]):
                regions[int(row), int(start_process) : int(end)] = int(path["class"][-1])
    predicted = cli("predict", "model", "houses.csv").stdout.split()[1:]
    actual = pd.read_csv(samples / "houses.csv")["district"]
    assert [result["classes"][int(d["class"][-1])] for d in figure.find("circle")] == list(actual)
    for (x, y), label in zip(figure.get_points().astype(int), predicted, strict=True):
        assert result["classes"].index(label) in regions[y - 1 : y + 2, x - 1 : x + 2]


def test_names_are_escaped_and_report_is_self_contained(report, tmp_path):
    names = ["<script>alert(1)</script>", "'><img src=x>", "</title><b>&amp;"]
    labels = ["<i>", '"</svg>']
    with open(tmp_path / "<u>.csv", "w", newline="") as file:
        csv.writer(file).writerows([names, *([i, i * i % 7, labels[i % 2]] for i in range(20))])
    _, page = report("<u>.csv", "-y", 3)
    assert {tag for tag, _ in page.elements}.isdisjoint({"script", "img", "b", "i", "u", "link"})
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)
    assert set(names[:2] + labels) <= set(page.texts)
    assert f"{names[2]} from <u>.csv" in page.texts


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1, 2, 3], "y": [5, 5, 5]},
        {"x": [1, 2], "y": [1, 3]},
        {"x": [1, 1, 1], "y": [0, 0, 0]},
        {"x": [1, 2, 4], "y": [1e150, -1e150, 3e149]},
    ],
)
def test_degenerate_data_gives_a_report(report, table, columns):
    _, page = report(table(**columns), "-y", "y")
    assert len(page.get_figure("Residuals").get_points()) == len(columns["x"])


def test_learning_curve_converges_to_direct_mse(cli, report, samples):
    fit = "houses.csv", "-y", "price"
    result, page = report(*fit, "--solver", "batch-lms")
    figure = page.get_figure("Learning curve")
    rule, curve = (
        np.array([point.split(",") for point in line["points"].split()], float)
        for line in figure.find("polyline")
    )
    assert np.all(np.diff(curve[:, 1]) >= 0)
    assert curve[0, 1] + 100 < curve[-1, 1] == pytest.approx(rule[0, 1], abs=0.2)
    assert f"is {cli.json('fit', *fit)['mse'][0]:.6g}." in figure.source
    assert result["stopped"] == "converged"


def test_a_wide_model_shows_its_largest_effects(report, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 3000))
    np.save(tmp_path / "wide.npy", np.c_[x, x[:, 2500]])
    for options in (), ("--solver", "lms", "--rate", 1e-4, "--epochs", 1):
        _, page = report("wide.npy", "-y", 3001, *options)
        assert page.texts[page.texts.index("(bias)") :].count("c2501") == 1
        assert len([path for path in page.find("path") if path["class"] in ("up", "down")]) == 40


def test_more_inputs_than_rows_have_no_intervals(cli, write):
    path = write("wide.csv", "a,b,c,d,y\n1,0,0,2,1\n0,1,0,5,3\n")
    assert "std_errors" not in cli.json("fit", path, "-y", "y", "--report", "wide.html")
