"""The method that a job's settings name."""

from veilrank.config.settings import Settings
from veilrank.jobs.methods.boost import Boost
from veilrank.jobs.methods.deep import Deep
from veilrank.jobs.methods.method import Method
from veilrank.jobs.methods.pu import PositiveUnlabelled


def method_for(settings: Settings) -> Method:
    if settings.method == "deep":
        return Deep()
    return PositiveUnlabelled() if settings.method == "pu" else Boost()
