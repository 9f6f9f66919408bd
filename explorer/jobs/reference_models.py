"""The models that a per-example audit compares with. They are trained once, and shared by all orders and methods."""

from explorer.engine.audit import per_example
from explorer.errors import UserError
from explorer.jobs import bases, locks
from explorer.jobs.stored_results import StoredResults
from explorer.jobs.workspaces import BUILT_TRAINED
from explorer.records.audits import ReferenceMargins, RetrainedMargins
from explorer.records.keyed import reference_margins_id, retrained_margins_id
from explorer.records.runs import Run
from explorer.spec.per_example import NO_RECIPE, reference_seed
from explorer.spec.settings import RunSpec
from explorer.steps import Steps, in_turns, with_progress
from explorer.store import local, weights


def _retrained_margins(spec: RunSpec, index: int, results: StoredResults) -> Steps[list[float]]:
    """Return the margins of one of the retrained models. Nothing else of it is needed, so its weights are not kept."""
    wanted = retrained_margins_id(spec, index, results.setup.provenance.base)
    with (yield from locks.acquire(wanted)):
        if stored := local.get(RetrainedMargins, wanted):
            return stored.margins
        retrained = results.workspace.retrained_spec(spec.replace(base_seed=reference_seed(spec, index)))
        base = yield from bases.load_or_train(retrained, results.workspace.data)
        margins = yield from per_example.forget_margins(results.setup, base.model)
        yield RetrainedMargins(id=wanted, margins=margins)
        weights.base_path(retrained.id).unlink(missing_ok=True)
    return margins


def margins_of_pair(run: Run, index: int, results: StoredResults) -> Steps[ReferenceMargins]:
    """Repeat a run on one of the reference originals, or load the margins that doing so gave."""
    setup, spec = results.setup, run.spec
    if spec.weights:
        raise UserError(NO_RECIPE)
    wanted = reference_margins_id(spec, index, run.provenance.base)
    with (yield from locks.acquire(wanted)):
        if stored := local.get(ReferenceMargins, wanted):
            return stored
        if (yield from results.workspace.is_built_trained(spec)):
            raise UserError(f"No reference models can be trained: {BUILT_TRAINED}.")
        other_seed = spec.replace(base_seed=reference_seed(spec, index))
        training = bases.load_or_train(other_seed.base, results.workspace.data)
        original, retrained = yield from in_turns(training, _retrained_margins(spec, index, results))
        scores = yield from results.scores_of(run)
        repeating = per_example.repeat_on(setup, run, scores, original.model, retrained)
        found = yield from with_progress(repeating, "unlearn", per_example.repeat_cost(setup, spec))
        yield found.under(wanted)
    return found
