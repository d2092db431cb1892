from pathlib import Path

import pytest
import yaml


@pytest.fixture
def write_card(toy_card, tmp_path, monkeypatch):
    """A function that writes a short toy fit's runcard into an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name="toy", parameters=None, **keys):
        card = toy_card(
            {"epochs": 500, "threshold_chi2": 1e3, "stopping_patience": 1} | (parameters or {}),
            **keys,
        )
        Path(f"{name}.yml").write_text(yaml.safe_dump(card))
        return f"{name}.yml"

    return write
