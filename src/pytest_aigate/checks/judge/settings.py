"""The `[judge]` and `[embeddings]` tables of gate.toml."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    model_validator,
)

from pytest_aigate.calls.settings import CallSettings, ModelSettings
from pytest_aigate.checks.judge.function import JudgeFunction
from pytest_aigate.checks.judge.local.models import LocalModel, ModelFiles
from pytest_aigate.checks.rules.shorthand import or_just
from pytest_aigate.config.settings import Settings
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.privacy.secrets import names_credential
from pytest_aigate.providers.apis import ChatApi, MessagesApi
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import AnyCase, Key, Positive, Share, Text, as_list
from pytest_aigate.util.text import listed

_KEYS_OF_A_SERVER = ("base_url", "api_key_env", "headers")
_KEYS_OF_A_MODEL = ("model", "params", "cost_per_call", "json_schema", "batch")
_KEYS_TIED_TO = {
    "base_url": _KEYS_OF_A_SERVER,
    "kind": (*_KEYS_OF_A_SERVER, *_KEYS_OF_A_MODEL, "target"),
}
_KEYS_THAT_A_KIND_LACKS = {
    "openai": ("target",),
    "anthropic": ("target", "batch"),
    "python": (*_KEYS_OF_A_SERVER, "json_schema", "batch"),
}
_METHOD_OF_FACT_CHECKING = 1
"""Raise it when claims or windows are cut differently, which voids calibrations and the cache."""


class ServedModel(CallSettings, ModelSettings):
    timeout_s: Positive = 120
    """The longest that one call may take."""
    cache: bool = True
    """Keep replies under .aigate/cache, so that a later run does not pay for them again."""

    @model_validator(mode="after")
    def _is_read_whole(self) -> Self:
        if self.params.get("stream"):
            raise ValueError("params.stream: replies are read whole; remove it")
        return self

    def identity(self, settings: Settings) -> dict[str, JsonValue]:
        """What decides its replies. It holds no secret, so a new key changes nothing."""
        privacy = Privacy()
        privacy.add_secrets(settings.source.secrets)
        return {
            "model": self.model,
            "endpoint": privacy.mask_secrets(self.address.rstrip("/")),
            "headers": {
                name: privacy.mask_secrets(value)
                for name, value in self.headers.items()
                if not names_credential(name)
            },
            "params": {k: v for k, v in self.params.items() if not names_credential(k)},
        }


_FileKind = Annotated[Literal["images", "pdf", "text", "audio"], AnyCase]
_FileKinds = Annotated[
    list[_FileKind], BeforeValidator(as_list, json_schema_input_type=_FileKind | list[_FileKind])
]


class JudgeModel(ServedModel):
    kind: Annotated[Literal["openai", "anthropic", "python"], AnyCase] = "openai"
    """Any OpenAI-compatible server, Anthropic's own API, or a function of yours."""
    model: str = ""
    """The model's name. A function needs none, and is given it if it takes `model`."""
    target: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")] | None = None
    """For the kind `python`: package.module:function, which takes `messages` and `schema`."""
    json_schema: bool = True
    """Send the reply's schema. A server that refuses it is asked through the prompt alone."""
    batch: bool = False
    """Ask through the provider's Batch API: at half the price, and within 24 hours a round."""
    sees: _FileKinds = ["images", "pdf", "text"]
    """The kinds of a case's files that it is shown. It is told only the names of the others."""

    @property
    def is_anthropic(self) -> bool:
        return self.kind == "anthropic"

    @property
    def api(self) -> type[ChatApi]:
        """A function is given chat messages too."""
        return MessagesApi if self.is_anthropic else ChatApi

    def api_key(self) -> str | None:
        return None if self.target else super().api_key()

    def function(self, settings: Settings) -> JudgeFunction | None:
        """That of the kind `python`. Raises ConfigError."""
        if self.target is None:
            return None
        model = None if self.model == self.target else self.model
        return JudgeFunction(self.target, model, self.params, settings.root)

    def require_usable(self, settings: Settings) -> None:
        self.api_key()
        self.function(settings)

    def identity(self, settings: Settings) -> dict[str, JsonValue]:
        """An `openai` judge has no `kind` here, so that stored verdicts and calibrations hold."""
        is_usual = set(self.sees) == set(JudgeModel.model_fields["sees"].default)
        own: dict[str, Any] = {} if is_usual else {"sees": sorted(set(self.sees))}
        if self.kind != "openai":
            own["kind"] = self.kind
        if function := self.function(settings):
            own |= {"endpoint": self.target, "code": function.code_hash()}
        return super().identity(settings) | own


def laid_over(base: JudgeModel, own: JudgeModel | None) -> JudgeModel:
    """`base` with the keys that `own` sets. Raises ValueError if that makes no judge.

    Another server is sent none of its credentials, and another kind gets neither its model
    nor its parameters.
    """
    keys = {name: getattr(base, name) for name in JudgeModel.model_fields}
    given: dict[str, Any] = own.model_dump(exclude_unset=True) if own else {}
    for name, tied in _KEYS_TIED_TO.items():
        if name in given and given[name] != getattr(base, name):
            keys = {key: value for key, value in keys.items() if key not in tied}
    if keys.get("model") == base.target:  # that only stood in for a name
        keys.pop("model", None)
    judge = JudgeModel(**keys | given)
    for name in _KEYS_THAT_A_KIND_LACKS[judge.kind]:
        if getattr(judge, name) != JudgeModel.model_fields[name].default:
            raise ValueError(f'kind = "{judge.kind}" takes no {name}; remove it, or change kind')
    if judge.kind == "python" and not judge.target:
        raise ValueError("'target' is missing; name the function as package.module:function")
    if not (judge.model or judge.target):
        raise ValueError("'model' is missing; add it")
    return judge.model_copy(update={"model": judge.model or judge.target})


_Member = Annotated[JudgeModel, or_just("model", Text, JudgeModel)]


class JudgeSettings(JudgeModel):
    model: str = ""
    """The judge. With `panel`, it is one of its members."""
    panel: list[_Member] = Field(default=[], validation_alias=AliasChoices("panel", "models"))
    """Several judges: model names, or tables that override this one's keys."""
    combine: Annotated[Literal["majority", "mean"], AnyCase] = "majority"
    """How a panel decides: by its members' verdicts, or by the mean of their scores."""
    require_calibrated: bool = False
    """A judged check that `aigate calibrate` has not approved gives NEEDS_REVIEW."""

    @model_validator(mode="after")
    def _has_distinct_members(self) -> Self:
        if not self.members:
            lacking = "target" if self.kind == "python" else "model"
            raise ValueError(f"'{lacking}' is missing; add it, or list several under panel")
        for index, each in enumerate(self.members):
            if each in self.members[:index]:
                raise ValueError(f"panel lists '{each.model}' twice; remove one")
        return self

    @cached_property
    def members(self) -> list[JudgeModel]:
        members = [laid_over(self, each) for each in self.panel]
        is_listed = any(
            member.model == self.model if self.model else member.target == self.target
            for member in members
        )
        if (self.model or self.target) and not is_listed:
            members.insert(0, laid_over(self, None))
        return members


class ServedEmbeddings(ServedModel):
    kind: Annotated[Literal["openai"], AnyCase] = "openai"
    """`openai` is any OpenAI-compatible server, and `local` runs the model on this machine."""

    def require_usable(self, settings: Settings) -> None:
        self.api_key()


class LocalEmbeddings(LocalModel):
    kind: Annotated[Literal["local"], AnyCase]
    """`local` runs the model on this machine. It needs the extra of that name."""
    model: Text = "sentence-transformers/all-MiniLM-L6-v2"
    """A Sentence Transformers model on the Hugging Face hub, or its folder."""

    def require_usable(self, settings: Settings) -> None:
        self.files(settings)


def _kind_of_embeddings(table: object) -> str:
    kind = table.get("kind", "openai") if isinstance(table, dict) else "openai"
    return f"<{str(kind).strip().lower()}>"


_Embeddings = Annotated[
    Annotated[ServedEmbeddings, Tag("<openai>")] | Annotated[LocalEmbeddings, Tag("<local>")],
    Discriminator(
        _kind_of_embeddings,
        custom_error_type="unknown_kind",
        custom_error_message='kind should be "openai" or "local"',
    ),
]

_SUPPORTING_LABELS = ("entailment", "entailed", "supported", "supports")


class FactCheckerSettings(LocalModel):
    model: Text = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    """An entailment model on the Hugging Face hub, or its folder."""
    threshold: Annotated[Share, Field(gt=0, lt=1)] = 0.5
    """The probability from which a claim counts as supported, or a fact as stated."""
    label: Text | None = None
    """The model's label that means "supported", if that is not `entailment`."""
    require_calibrated: bool = False
    """A judged check that `aigate calibrate` has not approved gives NEEDS_REVIEW."""

    def supporting_label(self, files: ModelFiles) -> int:
        """The index of the label that means "supported".

        Raises ConfigError if that is not clear, since a wrong guess could reverse every verdict.
        """
        labels = {str(name): int(at) for at, name in files.config.get("id2label", {}).items()}
        wanted = (self.label.casefold(),) if self.label else _SUPPORTING_LABELS
        for name, number in labels.items():
            if name.casefold() in wanted and len(labels) > 1:
                return number
        if len(labels) < 2:
            raise ConfigError(f"'{self.model}' is not an entailment model; name one in model")
        raise ConfigError(
            f"'{self.model}' has no label '{self.label or wanted[0]}'; under [fact_checker], "
            f"set label to the one that means supported: {listed(list(labels))}"
        )

    def identity(self, settings: Settings) -> dict[str, JsonValue]:
        return super().identity(settings) | {
            "threshold": self.threshold,
            "label": self.supporting_label(self.files(settings)),
            "method": _METHOD_OF_FACT_CHECKING,
        }


FACT_CHECKER: Key[FactCheckerSettings] = Key(
    "fact_checker", FactCheckerSettings, "A local model that decides what is supported or stated."
)
JUDGE: Key[JudgeSettings] = Key("judge", JudgeSettings, "The model that judged checks ask.")
EMBEDDINGS: Key[ServedEmbeddings | LocalEmbeddings] = Key(
    "embeddings", _Embeddings, "The model that embeds text."
)


def judge_settings(settings: Settings) -> JudgeSettings:
    if (table := settings[JUDGE]) is None:
        only_facts = "; [fact_checker] only decides what is supported or stated"
        remark = only_facts if settings[FACT_CHECKER] else ""
        raise ConfigError(_absent(JUDGE, "a judge", settings) + remark)
    return table


def embedding_settings(settings: Settings) -> ServedEmbeddings | LocalEmbeddings:
    if (table := settings[EMBEDDINGS]) is None:
        raise ConfigError(_absent(EMBEDDINGS, "an embedding model", settings))
    return table


def _absent(table: Key[Any], what: str, settings: Settings) -> str:
    fix = f'add [{table.name}] with model = "..." to {settings.source.path.name}'
    return f"this check needs {what}; {fix}"
