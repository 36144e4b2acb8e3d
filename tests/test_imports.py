"""Imports go one way, and nothing is loaded before it is needed."""

import ast
import sys
from graphlib import TopologicalSorter

import pytest
from helpers import FLIGHTS, ROOT, python

SCRIPTS = tuple(path.stem for path in ROOT.glob("*.py"))
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (*ROOT.glob("*.py"), *ROOT.glob("lab10/**/*.py"))
}


UPWARD_CALLS = {"main", "check", "compare", "hand_in"}
LIBRARIES = ("lab10.rl", "lab10.paperclip", "lab10.door", "lab10.observe", "lab10.output")


def list_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def find_module_imports(path):
    """The project's modules that a file imports outside its functions."""
    body = [node for node in ast.parse(path.read_bytes()).body if type(node) is not ast.FunctionDef]
    return set(list_imports(ast.Module(body, []))) & FILES.keys()


IMPORTS = {module: find_module_imports(path) for module, path in FILES.items()}


def test_there_is_no_cycle():
    assert "lab10_action_feedback" in IMPORTS["lab10.cli.door"]
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_only_a_call_upward_imports_inside_a_function():
    found = {
        (module in SCRIPTS, node.name)
        for module, path in FILES.items()
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef) and any(list_imports(node))
    }
    assert found == {(True, name) for name in UPWARD_CALLS}


def test_each_lazy_module_is_imported():
    for path in FILES.values():
        tree = ast.parse(path.read_bytes())
        for node in tree.body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets) == "__lazy_modules__":
                assert set(ast.literal_eval(node.value)) <= set(list_imports(tree)), path


LESSONS = ("lab10.door", "lab10.paperclip", "lab10.observe")
HIGHER = ("lab10.output", "lab10.course", "lab10.cli")


@pytest.mark.parametrize(
    ("importers", "forbidden"),
    [
        ("door_environment", ("lab10", *SCRIPTS)),
        ("lab10.door", ("lab10.paperclip", "lab10.observe", "lab10.rl", *HIGHER)),
        ("lab10.paperclip", ("lab10.door", "lab10.observe", *HIGHER)),
        ("lab10.observe", ("lab10.door", "lab10.paperclip", "lab10.rl", *HIGHER)),
        ("lab10.rl", (*LESSONS, *HIGHER)),
        ("lab10.output", ("lab10.course", "lab10.cli")),
    ],
)
def test_imports_go_one_way(importers, forbidden):
    modules = [module for module in IMPORTS if module.startswith(importers)]
    assert modules
    assert [(m, name) for m in modules for name in IMPORTS[m] if name.startswith(forbidden)] == []


def test_no_library_imports_a_script():
    libraries = [module for module in IMPORTS if module.startswith(LIBRARIES)]
    assert [(m, name) for m in libraries for name in IMPORTS[m] & set(SCRIPTS)] == []


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are lazy only from Python 3.15 on")
@pytest.mark.parametrize(
    ("code", "unused"),
    [
        ("import paperclip_qlearning", {"numpy", "numba", "jinja2"}),
        (
            "import contextlib, paperclip_qlearning as m\n"
            "with contextlib.suppress(SystemExit): m.main(['--help'])\npass",
            {"numpy", "numba", "jinja2"},
        ),
        ("import lab10_action_feedback", {"matplotlib", "jinja2", "charset_normalizer"}),
        ("import lab10_action_feedback as m; m.main(['--truth', 'button'])", {"numba", "IPython"}),
        (
            f"import observe_pipeline as m; m.main([{str(FLIGHTS)!r}, '--fields', 'offers'])",
            {"numpy", "matplotlib", "jinja2", "selectolax", "pypdfium2"},
        ),
    ],
)
def test_nothing_loads_before_it_is_needed(tmp_path, code, unused):
    done = python("-c", f"{code}; import sys; print(*sys.modules)", cwd=tmp_path)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "lab10" in loaded
    assert not loaded & unused
