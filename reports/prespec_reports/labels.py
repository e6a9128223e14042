"""Results with the study's labels in place of its names, so that no sentence has to look one up."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from prespec_compiler.plan import Declared
from prespec_compiler.statements import FORMS
from prespec_compiler.terms import show_name
from prespec_runtime.results.compare import CompareFinding, Pair
from prespec_runtime.results.effect import EffectFinding
from prespec_runtime.results.study import Results


class Labels:
    def __init__(self, results: Results) -> None:
        self._given = dict(results.study.labels)
        self._spelt = {show_name(name): label for name, label in self._given.items()}

    def of(self, name: str) -> str:
        return self._given.get(name, name)

    def applied(self, results: Results) -> Results:
        """Analyses and claims keep their names as keys."""
        if not self._given:
            return results
        claims = {}
        for name, result in results.claims.items():
            finding = results.findings(result.analysis).get(result.claim.group)
            models = self._distinct(getattr(finding, "models", result.claim.subjects))
            subjects = tuple(models[subject] for subject in result.claim.subjects)
            claims[name] = replace(result, claim=replace(result.claim, subjects=subjects))
        analyses = {name: self._finding(finding) for name, finding in results.analyses.items()}
        return replace(results, claims=claims, analyses=analyses)

    def _distinct(self, names: Iterable[str]) -> dict[str, str]:
        """A `matching` group can bring a model whose name is another's label."""
        shown = {name: self.of(name) for name in names}
        uses = Counter(shown.values())
        if max(uses.values(), default=1) == 1:
            return shown
        return {name: f"{label} ({name!r})" for name, label in shown.items()}

    def _term(self, text: str) -> str:
        return self._spelt.get(text, text)

    def in_prose(self, statement: Declared) -> Declared:
        """The statement with a label for each argument that is a bare name."""
        opening = FORMS[statement.form].opening
        arguments = statement.text.removeprefix(opening).split(", ")
        return replace(
            statement, text=opening * statement.text.startswith(opening) + ", ".join(map(self._term, arguments))
        )

    def _finding(self, finding: Any) -> Any:
        groups = {level: self._finding(group) for level, group in finding.groups.items()}
        finding = replace(
            finding,
            by=finding.by and self.of(finding.by),
            statements=tuple(map(self.in_prose, finding.statements)),
            groups=groups,
        )
        if isinstance(finding, EffectFinding):
            return replace(
                finding,
                outcome=self._term(finding.outcome),
                treatment=self._term(finding.treatment),
                environment=finding.environment and self.of(finding.environment),
            )
        if isinstance(finding, CompareFinding):
            shown = self._distinct(finding.models)
            return replace(
                finding,
                models={shown[name]: model for name, model in finding.models.items()},
                pairs={
                    shown[first]: {shown[second]: _pair(pair, shown) for second, pair in rivals.items()}
                    for first, rivals in finding.pairs.items()
                },
                best_set=[shown[name] for name in finding.best_set],
                minimax=[shown[name] for name in finding.minimax],
                selected=finding.selected and shown[finding.selected],
            )
        return finding


def _pair(pair: Pair, shown: Mapping[str, str]) -> Pair:
    witnesses = pair.witnesses and {
        shown[favoured]: replace(scenario, risks={shown[name]: risk for name, risk in scenario.risks.items()})
        for favoured, scenario in pair.witnesses.items()
    }
    return replace(pair, better=pair.better and shown[pair.better], witnesses=witnesses)
