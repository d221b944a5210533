"""A spec, and its stored form."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import Any, Protocol, Self, get_args, get_type_hints


class HasSettings(Protocol):
    """A job or an artifact."""

    @property
    def settings(self) -> dict[str, Any]: ...


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A field is left out of the stored form while it has its default.

    So a new field, whose default does what was done before, moves no hash. A default must never change.
    """

    def stored(self) -> dict[str, Any]:
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {
            each.name: value.stored() if isinstance(value, Spec) else value
            for each, value in values
            if each.default is MISSING or value != each.default
        }

    @classmethod
    def variant(cls, stored: Mapping[str, Any]) -> type[Self]:
        """The subclass that a stored form belongs to."""
        return cls

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        """Also takes the stored form of a subclass, of which it reads its own fields."""
        chosen = cls.variant(stored)
        return chosen(
            **{
                name: inner.parse(stored[name]) if inner and stored[name] is not None else stored[name]
                for name, inner in _inner_specs(chosen).items()
                if name in stored
            }
        )

    @classmethod
    def of(cls, holder: HasSettings) -> Self:
        return cls.parse(holder.settings)

    @classmethod
    def taken_from(cls, source: object, /, **given: Any) -> Self:
        """Each field that is not given comes from the attribute of that name, if `source` has one."""
        names = (name for name in _inner_specs(cls) if name not in given and hasattr(source, name))
        return cls(**{name: getattr(source, name) for name in names}, **given)


def _find_inner_specs(spec: type) -> dict[str, type[Spec] | None]:
    """Each field, with its class if it holds a spec."""

    def inner(hint: Any) -> type[Spec] | None:
        choices = (hint, *get_args(hint))
        return next((each for each in choices if isinstance(each, type) and issubclass(each, Spec)), None)

    hints = get_type_hints(spec)
    return {each.name: inner(hints[each.name]) for each in fields(spec)}


_inner_specs: Callable[[type], dict[str, type[Spec] | None]] = cache(_find_inner_specs)
