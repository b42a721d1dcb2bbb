import pytest
from table_samples import Reader


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("tables [1] 表"))
