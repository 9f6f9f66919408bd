from dataclasses import replace

import pytest
from support import CPU

from explorer.engine.setup import make_setup
from explorer.engine.splits import make_splits
from explorer.parsing import options
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import SampleSizes
from explorer.steps import finish


@pytest.fixture
def small(workspaces):
    """In float64: 12 threes to forget, among 120 digits."""
    workspace = finish(workspaces.get(options.resolve({}), CPU))
    data = workspace.original.data
    train, test = (
        replace(split.stratified(size), preprocess=lambda x: data.blueprint.preprocessing(x).double())
        for split, size in ((data.train, 120), (data.test, 20))
    )
    model, limits = workspace.original.model.copy(), SampleSizes(99, 9, 9, 9)
    model.module.double()
    splits = make_splits(train, test, data.classes, ForgetSet.parse(None, 3), limits, CPU, True)
    return make_setup(workspace.setup.task, model, splits, "float32", workspace.setup.provenance)
