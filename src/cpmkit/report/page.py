"""The template engine behind every page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from cpmkit import __version__

_ENVIRONMENT = Environment(
    loader=PackageLoader("cpmkit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, /, **context: object) -> str:
    """Fill in a file of `templates/`. Every value is escaped."""
    return _ENVIRONMENT.get_template(template).render(version=__version__, **context)
