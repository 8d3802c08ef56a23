import ast
import asyncio
from importlib.resources import files

import pytest

from tests.unit.inpod import scenarios

INPOD = files("pulumi_dask_operator.inpod")


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_scenario(name, monkeypatch):
    for variable, value in scenarios.ENVIRONMENT.items():
        monkeypatch.setenv(variable, value)
    asyncio.run(scenarios.run(name, INPOD / "preload.py"))


@pytest.mark.parametrize("name", ["preload.py", "leave.py", "prepare.py", "by_value.py"])
def test_scripts_suit_any_dask_image(name):
    tree = ast.parse((INPOD / name).read_text(), feature_version=(3, 9))
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports and not [line for line in imports if "pulumi" in line]
