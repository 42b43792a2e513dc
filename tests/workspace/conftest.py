import pytest
from desks import Desk


@pytest.fixture
def desk():
    desks = []
    yield lambda *paths, **request: desks.append(Desk(*paths, **request)) or desks[-1]
    for each in desks:
        each.workspace.close()
