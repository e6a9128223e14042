"""The report's terms of art. A report lists those that it uses."""

import re
from collections.abc import Iterable

from prespec_reports.document import Block, Fact, Facts, Paragraph, Table, walk
from prespec_reports.figures import Forest, Plot

TERMS = {
    "Audit": "The random sample of rows that people labelled.",
    "Benchmark": "An estimate of each unit's true effect, against which the forecasts are scored.",
    "Block": "A group of rows that is independent of the other groups.",
    "Box": "The range in which each unit's true effect is assumed to lie.",
    "Breakdown bias": "The bias in every benchmark at which a pair would lose its winner.",
    "Cohort": "The rows that an analysis is about, with their weights.",
    "Drift": "A change in the relations between the variables, over time or between settings.",
    "Frozen": "Of a column: declared to exist before the outcomes do. A lock fixes its values.",
    "Half-width": "Half the length of an interval; of the longest, where there are several.",
    "Leverage": "A block's share of the variation in the treatment that the controls do not explain.",
    "Loss": "A model's weighted mean squared error against the benchmark, noise included.",
    "Noise radius": "The part of a half-width that is due to the benchmark's noise.",
    "Regret": "A model's risk minus the lowest risk of all the models.",
    "Risk": "A model's weighted mean squared error against the true effects. Lower is better.",
    "Sharpness": "How far the printed bounds could be from the narrowest that the assumptions allow.",
    "Union-bound radius": "The noise radius by the simplest valid rule, for comparison.",
}


def glossary(blocks: Iterable[Block]) -> Facts:
    text = " ".join(map(_prose, walk(blocks))).lower()
    return Facts([Fact(term, meaning) for term, meaning in TERMS.items() if re.search(rf"\b{term.lower()}", text)])


def _prose(block: Block) -> str:
    if isinstance(block, Table | Forest | Plot):
        return " ".join([block.title, block.caption, *(block.header if isinstance(block, Table) else ())])
    return block.text if isinstance(block, Paragraph) else ""
