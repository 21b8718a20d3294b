"""LLMTabBench (arXiv 2605.24417): few-shot prediction on real and synthetic tables, and how the prompt matters."""

from pathlib import Path

from tabgate import Study, register_published_datasets, register_study
from tabgate.studies.llmtabbench import chapters, config, mlp_datasets, result_files, transforms

__all__ = ["transforms"]

register_published_datasets(Path(__file__).with_name("llmtabbench.toml"))
register_published_datasets(Path(__file__).with_name("recipes.toml"))
mlp_datasets.register_tables()
register_study(
    "llmtabbench",
    Study(
        tests=(*chapters.VARIED, "mlp_synthetic", "llm_synthetic"),
        chapters=chapters.chapters,
        terminal=chapters.families_for_the_terminal,
        read_config=config.read_config,
        export=result_files.export_store,
        place=1,
    ),
)
