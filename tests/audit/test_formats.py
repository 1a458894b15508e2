"""A file from a later Locum is never misread, nor called damaged."""

import json

import pytest
import safetensors.torch
import torch

from locum.audit.card import Card
from locum.audit.study import StudyIndex
from locum.audit.verification import Seal
from locum.clients.serving import ServingOrder
from locum.clients.split import Split
from locum.deploy.folders import Connection
from locum.learning.checkpoint import Checkpoint
from locum.support.errors import UserError


@pytest.mark.parametrize("kind", [Card, Connection, ServingOrder, Seal, Split, StudyIndex])
def test_a_newer_file_asks_for_an_upgrade(kind, tmp_path):
    file = tmp_path / "stored.json"
    file.write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match=r"stored.json: has format 99. Upgrade"):
        kind.read(file)
    file.write_text('{"format": 1, "cut sho')
    with pytest.raises(UserError, match="is damaged"):
        kind.read(file)


def test_a_newer_model_asks_for_an_upgrade():
    content = safetensors.torch.save({"weights/a": torch.ones(1)}, {"locum_format": "2"})
    with pytest.raises(UserError, match=r"has format 2. Upgrade"):
        Checkpoint.from_bytes(content)
