import pytest

from support import classifier
from support.laboratories import lab, model_file, train

__all__ = ["lab", "model_file", "train"]


@pytest.fixture
def transport(cli, train, lab, model_file):
    """transport(*options): the labelled map from the training tiles to the other laboratory's."""

    def run(*options, external=lab, code=0):
        tissues = ("--tissues", "LYMPHO vs STROMA", "--external-tissues", "gland vs fibrous")
        groups = ("--groups", classifier.GROUPS, "--external-groups", classifier.GROUPS)
        return cli(
            "instrument", "transport", train, external, "--model", model_file, *tissues, *groups, *options, code=code
        )

    return run
