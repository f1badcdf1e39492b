"""Fills in the templates of a bundle's text files."""

from functools import cache

import jinja2

from aotc.bundle.dtypes import TYPES, is_exact
from aotc.bundle.naming import FUNCTIONS, constant_names, format_shape
from aotc.targets.c_text import comment, string_literal
from aotc.targets.features import FEATURES


def render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.jinja").render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aotc.bundle"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "comment": comment,
        "constant_names": constant_names,
        "element": TYPES.__getitem__,
        "literal": string_literal,
        "shape": format_shape,
    }
    environment.tests["exact"] = is_exact
    environment.globals.update(FEATURES=FEATURES, FUNCTIONS=FUNCTIONS)
    return environment
