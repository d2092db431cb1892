import subprocess
import sys

import pytest
import yaml

import n3fit
from n3fit.cli.main import main


def test_every_public_name_exists():
    assert all(callable(getattr(n3fit, name)) for name in n3fit.__all__)
    assert callable(n3fit.__getattr__("sampling").integrate)
    assert not hasattr(n3fit, "absent")


def test_check_and_predict_do_without_keras(toy_card, tmp_path):
    (tmp_path / "toy.yml").write_text(yaml.safe_dump(toy_card()))
    script = (
        "import sys; from n3fit.cli.main import main;"
        "print(main(['check', 'toy.yml']), main(['predict', 'toy.yml', '--pdf', 'toy']),"
        "{'keras', 'tensorflow', 'jax'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.endswith("0 0 set()\n")


def test_a_misspelt_command_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit):
        main(["chek", "card.yml"])
    assert "Did you mean 'check'?" in capsys.readouterr().err
