"""The command line itself, and the documents that describe it."""

import re
import subprocess

import pytest


def list_commands(cli):
    listing = cli("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def run_shell(cli, line):
    script = f'set -o pipefail; PATH="{cli.path.parent}:$PATH"; {line}'
    process = subprocess.run(
        ["bash", "-c", script], cwd=cli.directory, capture_output=True, text=True
    )
    assert process.returncode == 0, f"{line}\n{process.stderr}"
    return process.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no command"),
        ("train data.csv", "'train' is not a command"),
        ("fit", "DATA is missing"),
        ("predict", "MODEL is missing"),
        ("predict model", "DATA is missing"),
        ("show model other", "unexpected argument 'other'"),
        ("fit data.csv --targ y", "did you mean --target or --target-file"),
        ("fit data.csv -y y --js", "unknown option '--js'"),
        ("fit data.csv -y y -z", "unknown option '-z'"),
        ("fit data.csv -y y --wrong=3", "unknown option '--wrong=3'"),
        ("fit data.csv -y", "--target needs a value"),
        ("fit data.csv -y y --output=", "--output needs a value"),
        ("fit data.csv -y y --json=1", "--json takes no value"),
        ("fit data.csv -y y --keep a", "--keep does not apply to 'fit'"),
        ("fit data.csv -y y --ridge 1 --ridge 2", "--ridge is given twice"),
        ("fit data.csv -y y --ridge -1", ">= 0"),
        ("fit data.csv -y y --ridge nan", ">= 0"),
        ("fit data.csv -y y --ridge 1,5", ">= 0"),
        ("fit data.csv -y y --ridge gcv --stats", "ridge"),
        ("fit data.csv -y y --rate 0.1", "rate"),
        ("fit data.csv -y y --solver lms --rate 0", "> 0"),
        ("fit data.csv -y y --solver rls --forget 1.5", "<= 1"),
        ("fit data.csv -y y --solver fast", "auto, "),
        ("fit data.csv -y y --poly 0", "from 1 to 32"),
        ("fit data.csv -y y --poly 2.5", "from 1 to 32"),
        ("fit data.csv -y y --threads -1", "from 1 to"),
        ("fit data.csv -y y --skip 99999999999999999999", "an integer"),
        ("fit data.csv -y y --delays 3-1", "such as 0-3"),
        ("fit data.csv -y y --delays 1,", "such as 0-3"),
        ("fit data.csv -y y --delays 0-99999999999", "up to 1000000"),
        ("fit data.csv -y y --missing skip", "drop or error"),
        ("fit data.csv -y y --header --no-header", "contradicts --header"),
        ("fit data.csv -y z", "z"),
        ("predict model data.csv --scores", "--scores is for classifiers"),
        ("predict model data.csv --keep a -o out.npy", "--keep needs CSV"),
        ("predict model data.csv -o out.csv.gz", "cannot write .gz"),
    ],
)
def test_bad_usage_has_status_2(cli, model, line, message):
    process = cli(*line.split(), status=2)
    assert message in process.stderr
    assert process.stdout == ""
    assert sorted(path.name for path in cli.directory.iterdir()) == ["data.csv", "model"]


def test_a_missing_target_lists_the_columns(cli, table):
    message = cli.fails("fit", table(height=[1, 2], width=[3, 5]), status=2)
    assert "height" in message
    assert "width" in message


def test_getopt_forms_are_accepted(cli, table):
    table("-odd.csv", a=[0, 1, 2, 4], b=[1, 0, 5, 2], c=[3, 1, 1, 2], y=[1, 2, 4, 3])
    result = cli("fit", "-yy", "--ignore=a", "--json", "--ignore", "b", "--", "-odd.csv")
    assert '"inputs": ["c"]' in result.stdout


def test_version_names_the_blas(cli):
    assert re.match(r"purelin \d+\.\d+\.\d+\nBLAS: OpenBLAS \d", cli("--version").stdout)


def test_every_example_in_the_help_runs(cli, samples):
    for name in list_commands(cli):
        text = cli(name, "--help").stdout
        assert text == cli("help", name).stdout
        examples = text.split("Examples:\n")[1].splitlines()
        assert examples
        for example in examples:
            run_shell(cli, example)


def normalize_output(text):
    """Without what depends on the processor: estimates of accuracy, and the last digits."""
    text = re.sub(r"(\.\d{8})\d+", r"\1", text)
    return [line for line in text.splitlines() if not line.startswith("Solved by")]


def test_manual_matches_command_output(cli, samples, root):
    manual = (root / "docs" / "command.md").read_text()
    blocks = re.findall(r"```console\n(.*?)```", manual, re.DOTALL)
    assert blocks
    for line, displayed in re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE
    ):
        printed = run_shell(cli, f"exec 2>&1; {line}")
        if "purelin compare" not in line:  # its table holds times
            assert normalize_output(printed) == normalize_output(displayed), line


@pytest.fixture
def man_page(root):
    page = subprocess.run(
        ["groff", "-man", "-ww", "-rHY=0", "-Tascii", "-P-cbou", root / "docs/purelin.1"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert page.stderr == ""
    return page.stdout


def test_every_example_in_the_man_page_runs(cli, samples, man_page):
    examples = re.findall(r"^ +\$ (.*)", man_page, re.MULTILINE)
    assert examples
    for example in examples:
        run_shell(cli, example)


def test_every_option_is_documented(cli, root, man_page):
    helps = "".join(cli(name, "--help").stdout for name in list_commands(cli))
    options = set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", helps, re.MULTILINE))
    assert "--ridge" in options
    for document in man_page, (root / "docs" / "command.md").read_text():
        assert options - set(re.findall(r"--[\w-]+", document)) == set()


def test_library_messages_name_flags_instead_of_fields(cli, table):
    path = table(**{"`a`": ["1.5", "2", "oops", "3", "4", "5"], "y": range(6)})
    message = cli.fails("fit", path, "-y", "y")
    assert "--categorical" in message
    assert re.findall("`.*?`", message) == ["`a`"]
