from types import SimpleNamespace

from ensembay.base.files import bundled_models
from ensembay.errors import ServerError
from ensembay.server.health import Probe
from ensembay.triton.config import read_repository, with_needs


class Failing:
    """A server whose requests fail, and whose steps have run `executions` times."""

    def __init__(self, status):
        models = read_repository(bundled_models())
        self.models = {name: models[name] for name in with_needs(models, ["starter_irt"])}
        self.status, self.executions = status, 0

    def infer(self, model, inputs):
        raise ServerError("no answer", self.status)

    def statistics(self):
        return dict.fromkeys(self.models, SimpleNamespace(execution_count=self.executions))


def test_an_error_is_death():
    server = Failing("INTERNAL")
    assert "starter_irt fails its health probe" in Probe(server.models).problem(server)


def test_being_busy_is_death_only_without_progress():
    server = Failing("UNAVAILABLE")
    probe = Probe(server.models, stall_s=0)
    for server.executions in range(3):
        assert probe.problem(server) is None
    assert "has finished nothing" in probe.problem(server)
