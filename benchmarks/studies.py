"""The command line and the tables that the simulation studies share."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from skepi.simulate import run_study, summarize_study


@dataclass(frozen=True)
class Studies:
    repetitions: int
    jobs: int
    checkpoint: Path | None

    @classmethod
    def from_command_line(cls, description, repetitions):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--repetitions", type=int, default=repetitions)
        parser.add_argument("--jobs", type=int, default=-1, help="cores to use; all by default")
        parser.add_argument("--checkpoint", type=Path, help="a file to save to and go on from")
        return cls(**vars(parser.parse_args()))

    def run(self, scenarios, estimators, evaluate, share=1.0, **summary):
        """The summary of ``share`` of the repetitions."""
        n = max(round(share * self.repetitions), 2)
        results = run_study(
            scenarios, estimators, evaluate, n, checkpoint=self.checkpoint, n_jobs=self.jobs
        )
        return summarize_study(results, **summary)


def excludes(table, truth=1, prefix=""):
    """Which of a summary's intervals miss the truth."""
    return (table[f"{prefix}lower"] > truth) | (table[f"{prefix}upper"] < truth)


def cells(summary, digits=1, scale=100):
    """A column for each measure, of values with their standard errors; percentages by default."""
    value, error = scale * summary.value, scale * summary.standard_error
    text = [f"{v:.{digits}f} ± {e:.{digits}f}" for v, e in zip(value, error, strict=True)]
    table = pd.Series(text, summary.index).unstack("measure", sort=False, fill_value="")
    return table.drop(columns=["no_result", "failed", "warned"])


def report(title, table):
    """As Markdown, without the labels that are the same on every row."""
    labels = table.index.to_frame()
    same = [name for name in labels.columns[1:] if labels[name].nunique() == 1]
    text = table.droplevel(same).reset_index().to_markdown(index=False, disable_numparse=True)
    print(f"\n{title}\n\n{text}", flush=True)
