"""A real language model, with tied weights and buffers."""

import pytest
from product import Run, write

CHECK = """
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ascendbench.sharing import init_share_memory, share_memory

NAME = "distilbert/distilgpt2"

def logits(model, device):
    with torch.no_grad():
        return model.eval()(torch.tensor([[464, 2068, 7586, 21831]]).to(device)).logits[0, -1].cpu().tolist()

def follow(device, id, port):
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(NAME))
    with init_share_memory(4, id, base_port=port, device_id=0, timeout=200):
        share_memory(model, device)
        tied = model.lm_head.weight is model.transformer.wte.weight
        return [torch.npu.memory_allocated(), tied, logits(model, device)]

def test_three_followers(device, spawn, notes):
    model = AutoModelForCausalLM.from_pretrained(NAME)
    with init_share_memory(4, 0, base_port=0, device_id=0, timeout=200) as manager:
        followers = [spawn(follow, str(device), id, manager.port) for id in (1, 2, 3)]
        share_memory(model, device)
        assert manager.shared_bytes > 300e6
        for follower in followers:
            allocated, tied, theirs = follower.result()
            notes.fact("allocated", f"{allocated} of {manager.shared_bytes}")
            assert (allocated < manager.shared_bytes / 100, tied) == (True, True)
            assert theirs == logits(model, device)
"""


@pytest.mark.acceptance
def test_distilgpt2(tmp_path):
    run = Run(tmp_path, write(tmp_path / "test_gpt.py", CHECK), "--emulator-devices=1", "--deadline=600").wait(0)
    check = run.check("test_three_followers")
    assert check["outcome"] == "passed"
    print(check["facts"])
