import pytest

from tests.alerts.test_places import ELSEWHERE, HERE, at
from tests.support.spans import bash_span

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("change", ELSEWHERE[:3], ids=str)
def test_another_place_is_told_at_once_and_by_name(paging, agent, run, change):
    server = paging.configure()
    for count, place in enumerate((HERE, HERE | change), 1):
        server.send(bash_span("npm publish", agent=agent, run=f"{run}-{count}", more=at(**place)))
        page = paging.pager.wait_for(agent, count)[-1].json
        assert page["title"].endswith(f"({place['environment']}, {place['repository']})")
        lines = {f"{name.capitalize()}: {value}" for name, value in place.items()}
        assert lines <= set(page["text"].splitlines())
