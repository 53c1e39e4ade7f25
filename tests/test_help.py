"""`help` must be enough to use each public name."""

import dataclasses
import functools
import importlib
import inspect
import re

import pytest

PACKAGES = ["lpdr_fast", "lpdr_fast.dask", "lpdr_fast.sklearn", "lpdr_fast.study"]
PROPERTIES = (property, functools.cached_property)


def public_objects():
    """Yields each exported function and class, and the methods and properties that we define."""
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            owner = getattr(package, name)
            if callable(owner):
                yield f"{package.__name__}.{name}", owner
            if inspect.isclass(owner):
                for attribute, member in members_of(owner).items():
                    yield f"{package.__name__}.{name}.{attribute}", member


def members_of(owner):
    ours = [base for base in reversed(owner.__mro__) if base.__module__.startswith("lpdr_fast")]
    return {
        name: getattr(owner, name)
        for base in ours
        for name, member in vars(base).items()
        if not name.startswith("_")
        and (inspect.isfunction(member) or isinstance(member, (*PROPERTIES, classmethod)))
        and not name.endswith("_request")  # scikit-learn writes these.
    }


def entries(thing, *sections):
    """Returns the names that a numpydoc docstring describes under some headings."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    text = "".join(
        body for title, body in zip(parts[1::2], parts[2::2], strict=True) if title in sections
    )
    heads = re.findall(r"^([*\w][*\w, ]*?)(?: :.*)?$", text, flags=re.MULTILINE)
    return {name.strip(" *") for head in heads for name in head.split(",")}


def parameters(thing):
    return {name for name in inspect.signature(thing).parameters if name[0] != "_"} - {"self"}


OBJECTS = dict(public_objects())


@pytest.mark.parametrize("name", OBJECTS)
def test_a_public_name_documents_each_of_its_parameters(name):
    thing = OBJECTS[name]
    text = inspect.getdoc(thing)
    assert text and not text.startswith(name.rpartition(".")[2] + "("), "it has no docstring"
    if isinstance(thing, PROPERTIES):
        return
    if dataclasses.is_dataclass(thing):
        # A field that is left out of the repr is the result's working state.
        fields = {field.name for field in dataclasses.fields(thing) if field.repr}
        described = [entries(base, "Parameters", "Attributes") for base in thing.__mro__]
        assert not (fields & parameters(thing)).difference(*described)
    elif inspect.isroutine(thing):
        assert parameters(thing) == entries(thing, "Parameters")
        assert "Returns\n-------" in text or not thing.__annotations__.get("return")
    elif inspect.isclass(thing) and not issubclass(thing, Warning):
        assert not parameters(thing) - entries(thing, "Parameters", "Attributes")
