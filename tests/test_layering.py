"""Imports point down the list in docs/architecture.md, and heavy libraries stay in their place."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dialaug"
LAYERS = [
    *("__main__", "cli", "__init__", "api", "terminal", "studies", "tuning", "conversation"),
    *("comparison", "students", "job", "plan", "order"),
    *("cluster", "tracking", "report", "evaluation", "stages", "progress", "recipe"),
    *("augmentation", "training", "decoding", "models", "text", "corpus"),
    *("recording", "hardware", "settings", "errors"),
]
OWNERS = {"ray": "cluster", "mlflow": "tracking", "typer": "cli", "rich": "terminal"}
OWNERS |= {"boto3": "corpus", "transformers": "models"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    files = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert files
    for library, *rest in (parts for file in files for parts in imports(file)):
        assert OWNERS.get(library, layer) == layer
        if library == "dialaug" and rest:
            assert LAYERS.index(rest[0]) >= LAYERS.index(layer), rest


def test_every_module_has_a_layer():
    assert {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")} == set(LAYERS)


def test_the_command_starts_without_the_heavy_libraries():
    program = "import sys, dialaug.cli; print(sorted({'ray', 'torch', 'mlflow', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
