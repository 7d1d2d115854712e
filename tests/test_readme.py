"""The README's examples run, and every link in the docs leads somewhere."""

import os
import re
import subprocess

import numpy as np


def test_the_commands_run(root, build, tmp_path):
    lines = re.findall(r"^build/purelin .*", (root / "README.md").read_text(), flags=re.M)
    os.symlink(build, tmp_path / "build")
    os.symlink(root / "docs", tmp_path / "docs")
    output = subprocess.check_output(["sh", "-ec", "\n".join(lines)], cwd=tmp_path, text=True)
    assert "predicted_price" in output


def test_the_python_example_runs(root):
    (example,) = re.findall(r"```python\n(.*?)```", (root / "README.md").read_text(), flags=re.S)
    names = {}
    exec(example, names)
    np.testing.assert_allclose(names["model"].weights, [[2, 3]], rtol=1e-14)


def test_links_lead_somewhere(root):
    for page in [root / "README.md", *(root / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            path = page.parent / target
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), flags=re.M)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
