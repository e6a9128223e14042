"""The TextMate grammar is generated from the parser's rules.

A word is a keyword at the start of a statement, or just after an operand. Each keyword takes the spaces that follow it,
so that the next word is not after an operand, and a column may be named like any keyword.
"""

import json
import re
from itertools import groupby
from pathlib import Path

from lark.lexer import PatternStr

from prespec_compiler.statements import FORMS
from prespec_grammar.parser import RESERVED, line_parser

EXTENSION = Path(__file__).parents[2] / "grammar/vscode"
HEADS = {"header": "top", "table_statement": "data", "statement": "block", "_claim": "block", "_restrict": "block"}
SPACE = r"[ \t\x{a0}]"
AFTER_OPERAND = rf'(?:(?<=\w){SPACE}+|(?<=[)\]}}"`%]){SPACE}*)'
KEYWORD = {"1": {"name": "keyword.control.prespec"}}


def terminal(name):
    return line_parser().get_terminal(name).pattern.value


def phrases():
    """Each run of keywords in a rule, by where it stands: first in a statement, or after an operand."""
    words = {one.name for one in line_parser().terminals if isinstance(one.pattern, PatternStr)}
    words = {name for name in words if terminal(name).isidentifier() and terminal(name) not in (*RESERVED, "because")}
    found = {"top": set(), "data": set(), "block": set(), "infix": set()}
    for rule in line_parser().rules:
        if rule.origin.name != "first":
            runs = groupby(rule.expansion, key=lambda symbol: symbol.name in words)
            for index, (is_phrase, run) in enumerate(runs):
                if is_phrase:
                    place = HEADS.get(rule.origin.name, "infix") if index == 0 else "infix"
                    found[place].add(" ".join(terminal(symbol.name) for symbol in run))
    return found


def keywords(choices):
    longest_first = sorted(choices, key=lambda phrase: (-phrase.count(" "), phrase))
    return rf"({'|'.join(longest_first).replace(' ', SPACE + '+')})\b{SPACE}*"


def include(*names):
    return [{"include": f"#{name}"} for name in names]


def statement(begin, *patterns):
    return {"begin": begin, "beginCaptures": KEYWORD, "end": "$|(?=[{}])", "patterns": [*patterns, *include("parts")]}


def nested(begin, end):
    """Brackets, inside which a line may start with an operator."""
    operator = {"match": f"^{SPACE}*{keywords(['and', 'or', 'in', 'then', 'else'])}", "captures": KEYWORD}
    return {"begin": begin, "end": end, "patterns": [operator, *include("parts")]}


def block(*patterns):
    return {"begin": r"\{", "end": r"(?=\})", "patterns": [*include("comment", "because"), *patterns]}


def grammar():
    found, name, any_line = phrases(), terminal("NAME"), r"(?=[^\s#{}])"
    type_ = {"match": f":{SPACE}*({name})", "captures": {"1": {"name": "support.type.prespec"}}}
    columns = type_, {"match": f"={SPACE}*{keywords(['matching'])}", "captures": KEYWORD}
    table = block(statement(keywords(found["data"]) + f"(?!{SPACE}*[,:=])", *columns), statement(any_line, *columns))
    return {
        "name": "prespec",
        "scopeName": "source.prespec",
        "fileTypes": ["prespec"],
        "patterns": [
            *include("comment", "because"),
            {
                "begin": keywords(["data"]),
                "beginCaptures": KEYWORD,
                "end": r"\}",
                "patterns": [table, *include("parts")],
            },
            statement(keywords(found["top"] - {"data"})),
            block(statement(keywords(found["block"])), statement(any_line)),
            statement(any_line),
        ],
        "repository": {
            "comment": {"name": "comment.line.number-sign.prespec", "match": "#.*"},
            "because": {
                "begin": rf'(because){SPACE}*(?=")',
                "beginCaptures": KEYWORD,
                "end": '(?<=")|$',
                "patterns": include("string"),
            },
            "string": {
                "name": "string.quoted.double.prespec",
                "begin": '"',
                "end": '"|$',
                "patterns": [{"name": "constant.character.escape.prespec", "match": r"\\."}],
            },
            "parts": {
                "patterns": [
                    *include("comment", "because", "string"),
                    nested(AFTER_OPERAND + keywords(["in"]) + r"\{", r"\}") | {"beginCaptures": KEYWORD},
                    {"match": AFTER_OPERAND + keywords(found["infix"]), "captures": KEYWORD},
                    {"match": keywords(RESERVED), "captures": KEYWORD},
                    {
                        "name": "constant.numeric.prespec",
                        "match": "|".join(map(terminal, ("DATE", "NUMBER", "PERCENT"))),
                    },
                    {"match": f"{name}|`[^`]*`"},
                    nested(r"[(\[]", r"[)\]]|(?=[{}])"),
                    {"begin": ",", "end": r"(?=[^\s#])", "patterns": include("comment")},
                ]
            },
        },
    }


def test_the_grammar_follows_the_parser(recorded):
    recorded(EXTENSION / "syntaxes/prespec.tmLanguage.json", json.dumps(grammar(), indent=2) + "\n")


def test_every_statement_starts_with_a_known_phrase():
    found = phrases()
    for form in FORMS.values():
        if form.keyword.isidentifier():
            starts = found.get(form.blocks[0], found["block"])
            assert any(re.match(rf"{phrase}\b", form.usage) for phrase in starts), form.usage


def test_the_manifest_names_files_that_exist():
    manifest = json.loads((EXTENSION / "package.json").read_text(encoding="utf-8"))
    [language], [syntax] = manifest["contributes"]["languages"], manifest["contributes"]["grammars"]
    assert all((EXTENSION / path).is_file() for path in (manifest["main"], language["configuration"], syntax["path"]))
    assert (syntax["language"], syntax["scopeName"]) == (language["id"], grammar()["scopeName"])


def test_a_workspace_cannot_choose_the_program():
    manifest = json.loads((EXTENSION / "package.json").read_text(encoding="utf-8"))
    assert manifest["contributes"]["configuration"]["properties"]["prespec.path"]["scope"] == "machine"
