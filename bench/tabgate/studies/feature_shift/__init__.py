"""TabFSBench (arXiv 2501.18935): how much a model loses when columns go missing after it was fitted."""

from pathlib import Path

from tabgate import Study, register_study
from tabgate.data.catalog import register_declarations
from tabgate.studies.feature_shift import chapter, removal

__all__ = ["removal"]

register_declarations(Path(__file__).with_name("tabfsbench.toml"))
register_study("feature_shift", Study(tests=("feature_shift", "single_feature"), chapters=chapter.chapters, place=2))
