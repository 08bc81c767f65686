import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.packing import pack
from evocontrol.problems import cartpole

PROBLEM = cartpole.problem().traced


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("family", [ec.Linear(), ec.MLP(3, recurrent=True), ec.MLP((9, 6), recurrent=True)])
def test_a_batch_steps_like_each_of_its_controllers(family, copies):
    rng = np.random.default_rng(0)
    form = family.bind(PROBLEM.interface)
    genes = rng.normal(0, 0.3, (3, len(form.gene_names)))
    features = rng.normal(size=(4, 3, copies, 4))
    controller = form.controller(genes[2])
    expected = [controller.act(row[2, -1]) for row in features]

    for batch, seen in ((pack(form, genes, copies), features), (installed(PROBLEM, controller)[1], features[:, 2:])):
        controllers = Controllers(batch, PROBLEM.interface, copies)
        controllers.start(seen[0])
        assert np.allclose([controllers.step(row)[-1, -1] for row in seen], expected, rtol=1e-12)
