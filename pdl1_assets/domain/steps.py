"""A step computes one asset of one slide. A check holds the slide if that asset's value is out of limits.

Both are plain functions. Each parameter names another step, a section of the assay, or an input that
`pipeline.inputs` resolves.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, get_args

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.method_versions import METHOD_VERSIONS
from pdl1_assets.domain.results import Metadata
from pdl1_assets.domain.scores import CheckResult

Value = TypeVar("Value")


@dataclass(frozen=True)
class StepOutput(Generic[Value]):
    """A step's value, with the metadata and the preview image that the interfaces show."""

    value: Value
    facts: Metadata = field(default_factory=dict)
    preview: RgbArray | None = None


@dataclass(frozen=True, eq=False)
class Step:
    compute: Callable[..., Any]
    group: str = ""
    checks: list["Step"] = field(default_factory=list)
    """The slide is not usable until all of them have run on this step's result."""
    keyword_parameters: tuple[str, ...] = ()
    """The inputs that a generated function receives in `**keywords`."""

    @property
    def name(self) -> str:
        return self.compute.__name__

    @property
    def version(self) -> int:
        return METHOD_VERSIONS.get(self.name, 1)

    @cached_property
    def parameters(self) -> list[str]:
        declared = inspect.signature(self.compute).parameters.values()
        return [*(p.name for p in declared if p.kind is not p.VAR_KEYWORD), *self.keyword_parameters]

    @cached_property
    def value_type(self) -> Any:
        return get_args(inspect.signature(self.compute).return_annotation)[0]

    def add_check(self, evaluate: Callable[..., Sequence[CheckResult]]) -> "Step":
        """Use as a decorator. A failed check does not block later steps, so a held slide can be inspected."""
        self.checks.append(check := Step(evaluate))
        return check


def define_step(*, group: str) -> Callable[[Callable[..., StepOutput[Any]]], Step]:
    """`group` is the asset's group in the Dagster UI."""
    return lambda compute: Step(compute, group)
