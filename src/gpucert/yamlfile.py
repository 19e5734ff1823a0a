"""Read a YAML file of the user's into a model, or say exactly what is wrong with it."""

from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from gpucert.errors import BadUsage, suggest
from gpucert.text import excerpt

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000
MOST_ERRORS = 20

M = TypeVar("M", bound=BaseModel)


class Strict(BaseModel):
    """A part of a user's file: an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key '{key.value}' is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Decimals and dates stay text until the model says what they are: as a float, the version 570.10 would be 570.1.
for _tag in ("float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def load(path: Path, model: type[M]) -> M:
    return validate(path, read(path) or {}, model)


def validate(path: Path, data: object, model: type[M]) -> M:
    try:
        return model.model_validate(data, context=path.parent)
    except ValidationError as error:
        raise BadUsage("\n".join(f"{path}: {line}" for line in islice(describe(error, model), MOST_ERRORS))) from None


def describe(error: ValidationError, model: type[BaseModel]) -> Iterator[str]:
    for each in error.errors():
        key = ".".join(map(str, each["loc"]))
        if each["type"] == "extra_forbidden":
            yield f"unknown key '{key}'; {suggest(str(each['loc'][-1]), _keys_at(model, each['loc'][:-1]))}"
        elif each["type"] == "model_type":
            yield f"{key or 'the file'} must hold keys with values"
        else:
            yield f"{key or 'the file'}: {each['msg'].removeprefix('Value error, ')}"


def read(path: Path) -> object:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BadUsage(f"{path}: the file is larger than {MAX_BYTES // 2**20} MiB")
        _refuse_alias_bomb(path, yaml.compose(data, _Loader))
        return yaml.load(data, _Loader)
    except OSError as error:
        raise BadUsage(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadUsage(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise BadUsage(f"{path}: not a text file; save it as UTF-8") from None
    except ValueError as error:
        raise BadUsage(f"{path}: not valid YAML: {excerpt(str(error), 100)}") from None
    except RecursionError:
        raise BadUsage(f"{path}: the values are nested too deeply") from None


def _refuse_alias_bomb(path: Path, root: yaml.Node | None) -> None:
    pending = [root]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        if len(pending) > MAX_VALUES:
            break
    raise BadUsage(f"{path}: with its aliases expanded, the file has more than {MAX_VALUES:,} values")


def _keys_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for step in location:
        if field := next((each for name, each in model.model_fields.items() if (each.alias or name) == step), None):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
