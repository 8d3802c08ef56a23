"""The files that a stack file points to. All paths start at the project's folder, where Pulumi runs the program."""

import re
from pathlib import Path
from typing import Any

import yaml

MAX_FILE_BYTES = 4 * 2**20
_MAX_VALUES = 1_000_000


class _Loader(yaml.CSafeLoader):
    """Types a scalar only if no other spelling is lost by it, so that 1.10, 010, no and 2026-01-02 stay as written."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem="this key appears twice, or is not text", problem_mark=key.start_mark
                )
            seen.add(key.value)
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]{0,17}",
    "float": r"-?(0|[1-9][0-9]*)\.([0-9]*[1-9]|0)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _read(name: str) -> bytes:
    try:
        with Path(name).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {name} ({error.strerror}): paths start at the folder of Pulumi.yaml") from None
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{name} is above {MAX_FILE_BYTES // 2**20} MiB: split it")
    return content


def _too_many_values(document: Any) -> bool:
    """Aliases can make a small file endless."""
    pending, budget = [document], _MAX_VALUES
    while pending and budget > 0:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
            budget -= len(value)
    return budget <= 0


def read_yaml(name: str) -> Any:
    try:
        documents = [each for each in yaml.load_all(_read(name), _Loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "indent with spaces, and put text that holds ': ' in quotes"
        raise ValueError(f"{name}, line {line}: {error.problem}{f' ({hint})' * bool(error.context)}") from None
    except yaml.YAMLError:
        raise ValueError(f"{name} is not UTF-8 text: save it as UTF-8") from None
    if len(documents) > 1:
        raise ValueError(f"{name} holds {len(documents)} YAML documents: remove the --- lines between them")
    if _too_many_values(documents):
        raise ValueError(f"{name} expands to over {_MAX_VALUES} values: use fewer YAML aliases")
    return documents[0] if documents else None


def read_requirements(name: str) -> list[str]:
    try:
        lines = _read(name).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text: save it as UTF-8") from None
    return [requirement for line in lines if (requirement := re.sub(r"(^|\s)#.*", "", line).strip())]
