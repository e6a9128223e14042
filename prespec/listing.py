"""A spec as results hold it and reports list it: without its comments, and without the folders of its authors' machine."""

import re

from prespec_grammar.layout import without_comments

_ABSOLUTE = re.compile(
    r'^(data (?:`[^`]*`|\S+) from ")(?:/|\\\\|[A-Za-z]:)(?:[^"\\]|\\.)*(?:/|\\\\)(?=[^"])', re.MULTILINE
)


def listed(source: str) -> str:
    return _ABSOLUTE.sub(r"\1…/", without_comments(source))
