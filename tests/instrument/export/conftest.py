import pytest

from tierwatch.api.transport import Transport
from tierwatch.export.exporter import Exporter


@pytest.fixture
def new_exporter(stopped_fake, spool):
    made = []

    def make(root=spool, **options):
        made.append(Exporter(Transport(stopped_fake.url), root, **options))
        return made[-1]

    yield make
    for exporter in made:
        exporter.retire()
