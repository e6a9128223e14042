"""Every statement of the language, described once. The checker, the report and the reference page read this table.

In a template, `{name:kind}` is an argument, in the grammar's order, and `[...]` may be left out.
The kinds are the methods of `clauses.ArgumentReader`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

_ARGUMENT = re.compile(r"\{(\w+):(\w+)\}")
_OPTIONAL = re.compile(r"\[([^\]]*)\]")
_PLACEHOLDERS = {
    "text": '"{}"',
    "texts": '"{}", ...',
    "names": "{}, ...",
    "marks": "{}, ...",
    "columns": "{}, ...",
    "tau": "tau",
    "estimate": "estimate",
    "controls": "{}, ...",
    "numbers": "{}, ...",
    "range": "[LOW, HIGH]",
    "limits": "[LOW, HIGH]",
}

ANALYSES = ("compare", "effect", "measure")


class Form(NamedTuple):
    blocks: tuple[str, ...]
    template: str
    meaning: str
    slot: str = ""
    """Forms that share a slot exclude each other. By default a form's slot is its first word."""
    repeats: bool = False
    assumption: bool = False

    @property
    def keyword(self) -> str:
        return self.template.partition(" ")[0]

    @property
    def opening(self) -> str:
        """The words before the first argument."""
        return re.split(r"[{\[]", self.template)[0]

    @property
    def arguments(self) -> list[tuple[str, str]]:
        return _ARGUMENT.findall(self.template)

    @property
    def usage(self) -> str:
        template = self.template.replace("[ ", " [")
        return _ARGUMENT.sub(lambda match: _PLACEHOLDERS.get(match[2], "{}").format(match[1].upper()), template)

    def spell(self, shown: Mapping[str, str]) -> str:
        """The statement with these arguments filled in."""
        kept = _OPTIONAL.sub(lambda part: part[1] if _ARGUMENT.findall(part[1])[0][0] in shown else "", self.template)
        return _ARGUMENT.sub(lambda match: shown[match[1]], kept)


_JOINT = (
    "Every weighted sum of the errors has tails no heavier than it would if they were jointly Gaussian, "
    "with exactly the declared scales and such correlations."
)
_TOP, _STUDY, _DATA, _COHORT, _COMPARE = ("top",), ("study",), ("data",), ("cohort",), ("compare",)

_EFFECT, _MEASURE, _ESTIMATES = ("effect",), ("measure",), ("effect", "measure")
_ROWS = "[ per {column:column}][ where {condition:condition}]"

FORMS: dict[str, Form] = {
    "version": Form(_TOP, "prespec {version:constant}", "The language's version, 1. It stands first."),
    "study": Form(_TOP, "study {title:text}", "What is asked, by whom, and at what confidence."),
    "data": Form(
        _TOP, "data {name:name} from {file:text}", "A table: a file, a folder or a pattern, relative to the spec."
    ),
    "cohort": Form(
        _TOP,
        "cohort {name:name} from {data:name}[ join {data:name}]",
        "Every row of the first table, with each joined table's columns looked up by that table's key.",
    ),
    "compare": Form(_TOP, "compare {name:name} on {cohort:name}", "Frozen forecasts against a benchmark."),
    "effect": Form(
        _TOP, "effect {name:name} on {cohort:name}", "A slope, by double machine learning on independent blocks."
    ),
    "measure": Form(
        _TOP, "measure {name:name} on {cohort:name}", "A quantity that people's labels define, measured with a model's."
    ),
    # study
    "authors": Form(_STUDY, "authors {name:texts}", "Who signs the plan."),
    "question": Form(_STUDY, "question {text:text}", "The question, which opens the report."),
    "note": Form(_STUDY, "note {heading:text} {text:text}", "Prose that a registry asks for.", repeats=True),
    "label": Form(
        _STUDY,
        "label {name:name} {text:text}",
        "What the report calls each column, model, analysis or claim of this name.",
        repeats=True,
    ),
    "confidence": Form(_STUDY, "confidence {level:level}", "The level of each analysis. Default 95%."),
    "confidence_jointly": Form(
        _STUDY,
        "confidence {level:level} jointly",
        "One level for the study: the error rate is divided among the analyses that use one, "
        "then among each one's subgroups and its overall result.",
    ),
    "seed": Form(_STUDY, "seed {n:constant}", "Fixes every random draw. Default 0."),
    # data
    "key": Form(_DATA, "key {column:names}", "Identifies a row. Read as text unless also declared."),
    "columns": Form(_DATA, "{column:names}: {type:type}", "Columns to read. Others are ignored.", repeats=True),
    "frozen_columns": Form(
        _DATA, "frozen {column:names}: {type:type}", "Columns that exist before the outcomes do.", repeats=True
    ),
    "group": Form(
        _DATA,
        "{name:name} = matching {pattern:text}: {type:type}",
        "A named group of columns. In the pattern, `*` is any text and `?` one character.",
        repeats=True,
    ),
    "frozen_group": Form(
        _DATA, "frozen {name:name} = matching {pattern:text}: {type:type}", "A frozen group.", repeats=True
    ),
    "spread": Form(
        _DATA,
        "spread {value:name} by {column:name}",
        "For a long file: each level of COLUMN becomes a column, to be declared like any other. Needs a key.",
    ),
    "decimal": Form(_DATA, "decimal {mark:text}", 'The decimal mark, "." or ",", where the file leaves it in doubt.'),
    "encoding": Form(_DATA, "encoding {name:text}", 'The encoding, such as "cp1252" or "utf-16". Default UTF-8.'),
    "sheet": Form(_DATA, "sheet {name:text}", "The sheet of a workbook, where several have the declared columns."),
    "dates": Form(_DATA, "dates {order:text}", 'How to read 3/4/2019: "day first" or "month first".'),
    "blank": Form(_DATA, "blank {mark:marks}", 'Further marks and codes for a blank, such as "..", -99.'),
    "skip": Form(_DATA, "skip {n:constant}", "So many rows under the header are not data."),
    "ends_at_gap": Form(_DATA, "ends at gap", "The table ends at its first empty row."),
    "keep_all_rows": Form(_DATA, "keep all rows", "Rows and codes that look unlike the rest are data too."),
    # cohort
    "let": Form(_COHORT, "let {name:name} = {expr:value}", "A derived column.", repeats=True),
    "where": Form(_COHORT, "where {condition:condition}", "A filter. A row must pass every one.", repeats=True),
    "weights_equal": Form(_COHORT, "weights equal", "Every row counts the same. The default."),
    "weights": Form(_COHORT, "weights {expr:number}", "Non-negative weights, scaled to sum to 1."),
    "missing_stop": Form(_COHORT, "missing stop", "A blank that an analysis needs stops the run. The default."),
    "missing_drop": Form(
        _COHORT,
        "missing drop",
        "A row with a blank that an analysis needs is left out. Claims hold for the remaining rows only.",
        assumption=True,
    ),
    # every analysis
    "by": Form(ANALYSES, "by {column:column}", "Prespecified subgroups, simultaneous among themselves."),
    "target": Form(ANALYSES, "target half_width {h:constant}", "The widest half-width that the authors accept."),
    "units": Form(
        ANALYSES, "units {text:text}", 'The units of the effects or the estimate, such as "percentage points".'
    ),
    "rows": Form(ANALYSES, "rows {plural:text}", 'What the rows are, such as "mergers".'),
    "planning": Form(
        ANALYSES,
        "planning {name:name} {expr:number}",
        "A guess for `prespec plan` and `prespec rehearse`, made before the outcomes exist. No result rests on it.",
        repeats=True,
    ),
    # compare
    "forecasts": Form(_COMPARE, "forecast {column:names}", "Models, each a column or a group.", repeats=True),
    "forecast": Form(_COMPARE, "forecast {name:name} = {expr:number}", "A derived model.", repeats=True),
    "benchmark": Form(
        _COMPARE, "benchmark {expr:number}", "A noisy estimate of each unit's true effect.", slot="answer"
    ),
    "box": Form(
        _COMPARE,
        "box {ends:range}",
        "Each unit's true effect lies in its interval. With `noise`, the two ends are estimates.",
        slot="answer",
        assumption=True,
    ),
    "noise_gaussian": Form(
        _COMPARE,
        "noise gaussian {sd:scale}",
        "The errors are centred and Gaussian, with these known standard deviations.",
        assumption=True,
    ),
    "noise_estimated": Form(
        _COMPARE,
        "noise estimated {se:scale}[ df {df:number}]",
        "The errors are centred and Gaussian, and their standard errors are estimates: "
        "from a large sample, or with the stated degrees of freedom.",
        assumption=True,
    ),
    "noise_subgaussian": Form(
        _COMPARE,
        "noise subgaussian {proxy:scale}",
        "The errors are centred, with tails no heavier than those of a Gaussian with this standard deviation.",
        assumption=True,
    ),
    "variance": Form(
        _COMPARE,
        "variance {expr:number}",
        "An unbiased estimate of each error's variance. Under a proxy, it corrects the risk.",
        assumption=True,
    ),
    "dependence_independent": Form(
        _COMPARE, "dependence independent", "The units' errors are independent.", assumption=True
    ),
    "dependence_clusters": Form(
        _COMPARE,
        "dependence clusters {column:column}",
        "Errors are independent between clusters, and may depend in any way inside one.",
        assumption=True,
    ),
    "dependence_shock": Form(
        _COMPARE,
        "dependence shock {rho:constant}",
        "Every two errors have the same correlation, which is between 0 and this limit. " + _JOINT,
        assumption=True,
    ),
    "dependence_correlation": Form(
        _COMPARE,
        "dependence correlation {file:text}",
        "The errors have the correlation matrix in this file, matched by key. " + _JOINT,
        assumption=True,
    ),
    "dependence_arbitrary": Form(
        _COMPARE, "dependence arbitrary", "The errors may depend on each other in any way.", assumption=True
    ),
    "bias": Form(
        _COMPARE, "bias {expr:number}", "Each benchmark's bias is at most this, in either direction.", assumption=True
    ),
    "bias_range": Form(
        _COMPARE,
        "bias in {ends:range}",
        "Each benchmark's bias, its mean less the true effect, lies in this range.",
        assumption=True,
    ),
    "missing_benchmark": Form(
        _COMPARE,
        "missing benchmark in {ends:range}",
        "A unit without a benchmark stays in the cohort, and its true effect lies in this range.",
        assumption=True,
    ),
    "restrict": Form(
        _COMPARE,
        "restrict {name:name}: {relation:relation}" + _ROWS,
        "The true effects, `tau`, together satisfy this.",
        repeats=True,
        assumption=True,
    ),
    "restrict_increasing": Form(
        _COMPARE,
        "restrict {name:name}: {tau:tau} increasing in {x:order}" + _ROWS,
        "A unit with a greater value has no smaller an effect. Units that tie are not ordered.",
        repeats=True,
        assumption=True,
    ),
    "restrict_decreasing": Form(
        _COMPARE,
        "restrict {name:name}: {tau:tau} decreasing in {x:order}" + _ROWS,
        "A unit with a greater value has no greater an effect. Units that tie are not ordered.",
        repeats=True,
        assumption=True,
    ),
    "restrict_smooth": Form(
        _COMPARE,
        "restrict {name:name}: {tau:tau} smooth in {x:number} by {c:constant}" + _ROWS,
        "Two units' effects differ by at most this multiple of the distance between them.",
        repeats=True,
        assumption=True,
    ),
    "claim_beats": Form(
        _COMPARE,
        "claim {name:name}: {a:name} beats {b:name}[ by {margin:constant}][ for {subgroup:text}]",
        "A's risk is lower than B's, by more than the margin.",
        repeats=True,
    ),
    "claim_matches": Form(
        _COMPARE,
        "claim {name:name}: {a:name} matches {b:name} within {margin:constant}[ for {subgroup:text}]",
        "The two risks differ by no more than the margin.",
        repeats=True,
    ),
    "claim_best": Form(
        _COMPARE,
        "claim {name:name}: {a:name} is best[ for {subgroup:text}]",
        "No model has a lower risk than A.",
        repeats=True,
    ),
    # effect
    "outcome": Form(_EFFECT, "outcome {expr:number}", "What the treatment may change."),
    "treatment": Form(
        _EFFECT,
        "treatment {expr:number}",
        "The outcome is linear in the treatment, with one slope for all rows. Given the controls, nothing else that "
        "moves the outcome is related to the treatment; only then is the slope a causal effect.",
        assumption=True,
    ),
    "controls": Form(
        _ESTIMATES,
        "controls {expr:controls}",
        "Numbers, groups of columns, or categories, which become indicators.",
        repeats=True,
    ),
    "block": Form(
        _EFFECT,
        "block {column:column}",
        "Blocks are independent of each other. Rows inside one may depend in any way.",
        assumption=True,
    ),
    "block_weights_equal": Form(_EFFECT, "block_weights equal", "Every block counts the same."),
    "block_weights": Form(
        _EFFECT, "block_weights {expr:number}", "Each block's weight. By default it is the sum of its rows' weights."
    ),
    "absorb": Form(
        _EFFECT,
        "absorb {column:columns}",
        "Fixed effects, never penalised. If a block's own are absorbed, the treatment and the controls do not respond "
        "to that block's earlier outcomes (strict exogeneity).",
        repeats=True,
        assumption=True,
    ),
    "drift_none": Form(
        _ESTIMATES,
        "drift none",
        "Nothing drifts: the same relations hold on all the rows that the result is about.",
        assumption=True,
    ),
    "drift_additive": Form(
        _EFFECT,
        "drift additive across {column:column}",
        "Between these environments, the way that the controls predict the treatment and the outcome differs by a shift.",
        assumption=True,
    ),
    "drift_arbitrary": Form(
        _EFFECT,
        "drift arbitrary across {column:column}",
        "The controls may predict the treatment and the outcome differently in each of these environments.",
        assumption=True,
    ),
    "learner": Form(
        _EFFECT,
        "learner {name:learner}",
        "This learner (ols, ridge, lasso, forest or boosting) predicts the treatment and the outcome so well that "
        "the product of its two errors is small beside the standard error.",
        assumption=True,
    ),
    "folds": Form(_EFFECT, "folds {n:constant}", "The number of folds of whole blocks. Default 5."),
    "folds_by": Form(_EFFECT, "folds by {column:column}", "Each level is a fold."),
    "repeats": Form(
        _EFFECT, "repeats {n:constant}", "How often the folds are drawn. Default 10, or 1 with `folds by`."
    ),
    "nuisance_error": Form(
        _EFFECT,
        "nuisance_error {treatment:constant}, {outcome:constant}",
        "For the sensitivity interval: the two predictions miss their true functions by no more than these, in root mean square.",
        assumption=True,
    ),
    # measure
    "machine": Form(
        _MEASURE,
        "machine {expr:number}",
        "The model's label, on every row. The model was neither fitted nor prompted with the audited labels.",
        assumption=True,
    ),
    "human": Form(_MEASURE, "human {expr:numbers}", "Each rater's label. A row is audited if it has one."),
    "adjudicate_majority": Form(
        _MEASURE, "adjudicate majority", "The label is the most common rating. A tie is an error."
    ),
    "adjudicate_mean": Form(
        _MEASURE,
        "adjudicate mean",
        "The label is the rating that a document would get on average. Its two or more raters are independent.",
        assumption=True,
    ),
    "audit_probability": Form(
        _MEASURE,
        "audit probability {expr:number}",
        "Each row was drawn for audit with this known probability.",
        assumption=True,
    ),
    "audit_random": Form(
        _MEASURE, "audit random[ {n:constant}]", "The audited rows are a simple random sample.", assumption=True
    ),
    "audited": Form(
        _MEASURE, "audited {condition:condition}", "The rows that were drawn. Exactly these must have a label."
    ),
    "estimate_mean": Form(_MEASURE, "estimate mean of {y:measured}", "The mean of `label`, the true measure."),
    "estimate_slope": Form(
        _MEASURE,
        "estimate slope of {y:measured} on {x:measured}",
        "A least-squares slope. `label` is Y, X or a control.",
    ),
    "estimate_logistic": Form(
        _MEASURE, "estimate logistic slope of {y:measured} on {x:measured}", "The same in log odds."
    ),
    "cluster": Form(
        _MEASURE, "cluster {column:column}", "Documents are independent between these clusters only.", assumption=True
    ),
    "cutoff": Form(
        _MEASURE,
        "cutoff {date:date} on {column:column}",
        "The model's training cutoff. Audited rows that are no later are flagged.",
    ),
    "drift_tv": Form(
        _MEASURE,
        "drift tv {epsilon:constant}",
        "The documents that the result is about differ from the audited ones in at most this share of their distribution.",
        assumption=True,
    ),
    "drift_rate": Form(
        _MEASURE,
        "drift tv {rate:constant} per {period:name} after {n:constant}",
        "At most this share of the documents' distribution changes in each period. The result is for this many periods on.",
        assumption=True,
    ),
    "drift_ratio": Form(
        _MEASURE,
        "drift ratio {gamma:constant}",
        "Each value of the covariates becomes more or less common by at most this factor. Nothing else changes.",
        assumption=True,
    ),
    "drift_unrestricted": Form(
        _MEASURE,
        "drift unrestricted variance {kappa:constant}",
        "There are no fresh labels. All that is known is that the label has at least this variance, after the controls.",
        assumption=True,
    ),
    "cost_label": Form(
        _MEASURE, "cost {c:constant} per label", "For the cheapest refresh plan.", slot="cost per label"
    ),
    "cost_audit": Form(_MEASURE, "cost {f:constant} per audit", "A fixed cost for each audit.", slot="cost per audit"),
    "monitor": Form(
        _MEASURE,
        "monitor {column:column}[ baseline {n:constant}]",
        "Orders the labels for the drift alarm. The first N, by default 100, set its baseline.",
    ),
    "claim_above": Form(
        _ESTIMATES,
        "claim {name:name}: {estimate:estimate} > {x:constant}[ for {subgroup:text}]",
        "The true value is above X.",
        repeats=True,
    ),
    "claim_below": Form(
        _ESTIMATES,
        "claim {name:name}: {estimate:estimate} < {x:constant}[ for {subgroup:text}]",
        "The true value is below X.",
        repeats=True,
    ),
    "claim_within": Form(
        _ESTIMATES,
        "claim {name:name}: {estimate:estimate} in {ends:limits}[ for {subgroup:text}]",
        "The true value is in this range.",
        repeats=True,
    ),
}


def slot_of(form: Form) -> str:
    return form.slot or form.keyword


def forms_in(block: str) -> list[Form]:
    return [form for form in FORMS.values() if block in form.blocks]
