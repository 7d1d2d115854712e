"""The examples of docs/python.md."""

import re
import shutil
import subprocess
import sys


def test_examples(root, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), flags=re.S)
    assert any("iter_batches" in example for example in examples)
    shutil.copytree(root / "docs/samples", tmp_path, dirs_exist_ok=True)
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True)
