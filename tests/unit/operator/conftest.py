import pytest

from tests.unit.operator.simulation import Simulation


@pytest.fixture
def sim():
    simulation = Simulation()
    yield simulation
    simulation.close()
