import pytest
from hypothesis import settings
from support import make_world

from veilrank.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def world():
    return make_world()


@pytest.fixture
def veilrank(capsys):
    """Run the command in this process; return its exit status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return ended.value.code, printed.out + printed.err

    return run
