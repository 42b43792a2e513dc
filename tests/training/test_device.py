import pytest
import torch

from detviz.errors import InputError
from detviz.training import recipe


def test_mps_trains_only_from_torchvision_0_29(monkeypatch):
    monkeypatch.setattr(recipe, "choose_device", lambda _: torch.device("mps"))
    monkeypatch.setattr(recipe.torchvision, "__version__", "0.28.1+cpu")
    assert recipe.training_device(None).type == "cpu"
    with pytest.raises(InputError, match=r"needs torchvision 0\.29"):
        recipe.training_device("mps")
    monkeypatch.setattr(recipe.torchvision, "__version__", "0.29.0")
    assert recipe.training_device(None).type == recipe.training_device("mps").type == "mps"
