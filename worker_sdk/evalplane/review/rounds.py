"""Ask, try, and ask again with the result, until a change helps or the budget ends."""

import json
from dataclasses import dataclass, field
from typing import Any

from evalplane.errors import InvalidInput
from evalplane.json_text import canonical
from evalplane.review import prompt
from evalplane.review.budget import OverBudget
from evalplane.review.definitions import DefinitionCheck
from evalplane.review.dev_experiments import DevExperiments
from evalplane.review.failures import Failure, clipped, failing_runs
from evalplane.review.model import Model
from evalplane.review.outcome import Round
from evalplane.review.suggestion import Suggestion, read_suggestion
from evalplane.review.verdict import judge

_MOST_STILL_FAILING = 3


@dataclass
class Rounds:
    dev: DevExperiments
    model: Model
    definitions: DefinitionCheck
    failures: list[Failure]
    _earlier: list[dict[str, Any]] = field(default_factory=list)
    _tried: set[str] = field(default_factory=set)

    def next(self) -> Round:
        """Raises OverBudget."""
        dev = self.dev
        dev.check_comparison_affordable()
        suggestion = self._usable_suggestion()
        answer = dev.comparing(suggestion.candidate, suggestion.title)
        experiment = answer.experiment
        verdict = judge(answer.report, experiment.trials, dev.rules)
        if not verdict.helped:
            left = failing_runs(
                dev.plane, answer, experiment.candidate, dev.rules, _MOST_STILL_FAILING
            )
            self._earlier.append(
                {
                    "changes": clipped(suggestion.changes),
                    "result": verdict.sentence,
                    "failures_with_it": [failure.details for failure in left],
                }
            )
        return Round(suggestion, experiment.id, verdict.helped, verdict.sentence)

    def _usable_suggestion(self) -> Suggestion:
        dev = self.dev
        while dev.spent.model_calls < dev.budget.model_calls:
            try:
                return self._suggestion()
            except InvalidInput as problem:
                dev.on_note(f"the model's reply is of no use: {problem}")
                self._earlier.append({"refused": clipped(str(problem))})
        raise OverBudget(f"the budget's model calls ({dev.budget.model_calls}) are used up")

    def _suggestion(self) -> Suggestion:
        live = self.dev.live
        content = json.loads(live.content_json)
        reply = self.model.ask(
            prompt.instructions(live.subject, content, self.dev.rules, self.definitions.notes),
            prompt.data(content, self.failures, self._earlier),
        )
        ids = [failure.id for failure in self.failures]
        suggestion = read_suggestion(self.dev.plane, live, reply, ids)
        self.definitions.check(suggestion.candidate)
        if (candidate := canonical(suggestion.candidate)) in self._tried:
            raise InvalidInput("this change was tried in an earlier round")
        self._tried.add(candidate)
        return suggestion
