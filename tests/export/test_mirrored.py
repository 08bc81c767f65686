import pytest

import evocontrol as ec


@pytest.mark.parametrize("name", ["swing-up", "furuta"])
def test_the_c_of_a_mirrored_network_passes_its_self_test(name, tmp_path, tool):
    problem, family, _ = ec.builtin(name)
    form = family.bind(problem.traced.interface)
    genes = [0.02 if gene == "lag" else (-1) ** n * (0.1 + n % 7 / 20) for n, gene in enumerate(form.gene_names)]
    ec.write_export(form.controller(genes), tmp_path)
    tool("gcc", "-Wall", "-Werror", "test/controller_test.c", "controller.c", "-lm", "-o", "self_test", cwd=tmp_path)
    assert "vectors passed" in tool(tmp_path / "self_test")
