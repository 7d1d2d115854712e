"""Includes point one way, so that each file can be read with only those below it."""

import re
from graphlib import TopologicalSorter

# From the bottom up. Each includes only itself and those before it.
LAYERS = [
    "core",
    "util",
    "runtime",
    "kernel",
    "linalg",
    "device",
    "data",
    "io",
    "pass",
    "summary",
    "model",
    "solve",
    "serialize",
    "online",
    "fit",
]
# These see the library only through its public headers and util/.
CLIENTS = {"python": set(), "cli": set(), "mpi": {"cli"}}


def read_includes(source_directory):
    """The project files that each C file includes, as paths relative to src/."""
    includes = {}
    for path in source_directory.rglob("*"):
        if path.suffix in (".c", ".h", ".cpp"):
            names = re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE)
            candidates = (base / name for name in names for base in (path.parent, source_directory))
            includes[path.relative_to(source_directory)] = {
                candidate.resolve().relative_to(source_directory.parent).relative_to("src")
                for candidate in candidates
                if candidate.is_file()
            }
    return includes


def get_layer(path):
    return path.parts[0].partition(".")[0]


def get_visible_layers(layer):
    if layer in CLIENTS:
        return {layer, "util", *CLIENTS[layer]}
    return set(LAYERS[: LAYERS.index(layer) + 1])


def test_each_directory_includes_only_lower_layers(root):
    includes = read_includes(root / "src")
    assert set(map(get_layer, includes)) == {*LAYERS, *CLIENTS}
    assert not [
        f"{path} includes {header}"
        for path, headers in includes.items()
        for header in headers
        if get_layer(header) not in get_visible_layers(get_layer(path))
    ]


def test_files_include_one_another_without_cycles(root):
    """A source file and its header count as one module."""
    graph = {}
    for path, headers in read_includes(root / "src").items():
        module = path.with_suffix("")
        graph.setdefault(module, set()).update({h.with_suffix("") for h in headers} - {module})
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_library_messages_name_no_command_line_flag(root):
    paths = [path for path in read_includes(root / "src") if get_layer(path) in LAYERS]
    pattern = re.compile(r'"[^"\n]*(?<![\w-])--[a-z][^"\n]*"')
    assert not {
        str(path): strings
        for path in paths
        if (strings := pattern.findall((root / "src" / path).read_text()))
    }
