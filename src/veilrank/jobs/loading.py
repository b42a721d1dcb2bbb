"""Loading a feature holder's table for training, or as its saved model part needs it."""

from veilrank.config.table_options import TableOptions
from veilrank.storage import Archive
from veilrank.tables.binning import TableBins
from veilrank.tables.load import FeatureTable, load_features
from veilrank.tables.profile import TableProfile
from veilrank.tables.read import Source
from veilrank.tables.table import Table


def load_for_part(
    source: Source | Table, options: TableOptions, case_sensitive: bool, part: Archive | None
) -> FeatureTable:
    """With a part, replay its columns' kinds and their date and decimal conventions."""
    if part is None:
        return load_features(source, options, case_sensitive)
    kinds, trained = part.get("bins", TableBins).kinds, part.get("profile", TableProfile)
    return load_features(source, options, case_sensitive, kinds, trained=trained)
