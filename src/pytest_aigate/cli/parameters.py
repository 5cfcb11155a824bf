"""Reads a command's arguments and options from its function, so that each is declared once.

A parameter before the `*` is an argument, and one after it is an option of the same name. The
annotation gives the type, and the docstring's last section the help:

    def lock_command(invocation: Invocation, *, bump: bool = False) -> Result:
        '''Freeze the approved cases in gate.lock.

        Options:
          --bump  Raise the version of each changed case in its file.
        '''

An option that several commands share has its help in `_SHARED_HELP`, unless the docstring has any.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from inspect import Parameter, getdoc, signature
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import click

File = Annotated[Path, click.Path(dir_okay=False, path_type=Path)]
Folder = Annotated[Path, click.Path(file_okay=False, path_type=Path)]
ExistingFile = Annotated[Path, click.Path(exists=True, dir_okay=False, path_type=Path)]
ExistingPath = Annotated[Path, click.Path(exists=True, path_type=Path)]
AnyPath = Annotated[Path, click.Path(readable=False, path_type=Path)]
Count = Annotated[int, click.IntRange(0)]
Positive = Annotated[int, click.IntRange(1)]

_SHORT_FORMS = {"--out": ["-o"], "--size": ["-n"], "--yes": ["-y"]}
_ENTRY = re.compile(r"(?m)^  (--[\w-]+)(?: (\S+))?  +(.+(?:\n   +.+)*)")

_SHARED_HELP = """
  --dataset ID[@VERSION]  Use only this dataset's cases. Give it again to add another.
  --report-dir            Where to write the reports. Default: aigate-report, beside gate.toml.
  --sample N              Take N different requests at random.
  --seed                  The same seed gives the same sample.
  --field NAME=JSONPATH   Where the log keeps a field, as in input=$.request.text. Give it again for
                          another field.
  --skip-invalid          Leave out lines of the log that cannot be read.
  --encoding NAME         The files' encoding, such as gbk, cp1252 or utf-16. Default: told from the
                          content.
"""


def description_of(function: Callable[..., Any]) -> str:
    return (getdoc(function) or "").partition("\nOptions:\n")[0]


def parameters_of(function: Callable[..., Any]) -> Iterator[click.Parameter]:
    """All but the first, which is the invocation."""
    entries = {flag: rest for flag, *rest in _ENTRY.findall(f"{_SHARED_HELP}{getdoc(function)}")}
    _, *parameters = signature(function, eval_str=True).parameters.values()
    for each in parameters:
        if each.kind is Parameter.POSITIONAL_OR_KEYWORD:
            yield _argument(each)
        else:
            flag = "--" + each.name.rstrip("_").replace("_", "-")
            yield _option(each, flag, *entries[flag])


def _argument(parameter: Parameter) -> click.Argument:
    settings = _type_of(parameter.annotation) | _default_of(parameter)
    if settings.pop("multiple", False):
        one = parameter.name.upper().removesuffix("S")
        settings |= {"nargs": -1, "metavar": f"{one}..." if settings["required"] else f"[{one}]..."}
    return click.Argument([parameter.name], **settings)


def _option(parameter: Parameter, flag: str, metavar: str, text: str) -> click.Option:
    default = parameter.default
    spelled = f"{flag}/--no-{flag[2:]}" if default is True else flag
    return click.Option(
        [parameter.name, *_SHORT_FORMS.get(flag, ()), spelled],
        metavar=metavar or None,
        help=" ".join(text.split()),
        show_default=bool(default) or type(default) is int,
        **_type_of(parameter.annotation) | _default_of(parameter),
    )


def _type_of(annotation: Any) -> dict[str, Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return {"type": parts[1]}
    if origin is Literal:
        return {"type": click.Choice(parts, case_sensitive=False)}
    if origin is Sequence:
        return _type_of(parts[0]) | {"multiple": True}
    if origin is not None:  # `X | None`
        return _type_of(parts[0])
    return {"is_flag": True} if annotation is bool else {"type": annotation}


def _default_of(parameter: Parameter) -> dict[str, Any]:
    if parameter.default is Parameter.empty:
        return {"required": True}
    return {"required": False} | ({"default": parameter.default} if parameter.default != () else {})
