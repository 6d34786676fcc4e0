"""A session with a user's model on the host: what must fail it, and what must stay out of its record."""

import contextlib

import msgspec
import pytest
import torch
from ascendbench.suites.model import saving
from ascendbench.suites.model.calls import Call
from ascendbench.suites.model.judging import change_between
from ascendbench.suites.model.pretrained import _without_code
from ascendbench.suites.model.replay import WrongCall
from ascendbench.suites.model.session import Session
from ascendbench.suites.model.tables import TorchModel
from ascendbench.suites.model.workload import Inputs, Workload
from torch import nn

from ascendbench.backends.device import Device
from ascendbench.errors import InputError
from ascendbench.results.replays.tokens import agreement_of, encode_tokens

HOST = Device(0, "host")


class Model(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def replayed(folder, forward, inputs):
    model = TorchModel(location="mine:make", name="mine", failed_calls=str(folder))
    workload = Workload(HOST, Model(forward), inputs, "")
    session = Session(HOST, model, workload)
    session.note_top_tokens(session.replay(workload.phases))
    return session.record


@pytest.fixture
def wrong_product():
    library = torch.library.Library("aten", "IMPL")
    library.impl("mm", lambda left, right: (left[..., None] * right).sum(1) + (left.dtype == torch.float32), "CPU")
    yield
    library._destroy()


@pytest.mark.filterwarnings("ignore:(?s).*Overriding")
@pytest.mark.usefixtures("wrong_product")
@pytest.mark.parametrize("instead", [torch.neg, lambda x: 1 / 0], ids=["goes on", "raises"])
def test_a_model_that_catches_everything_does_not_hide_a_wrong_call(tmp_path, instead):
    def forward(x):
        with contextlib.suppress(BaseException):
            return x.mm(x)
        return instead(x)

    with pytest.raises(pytest.fail.Exception, match=r"first wrong call is aten\.mm"):
        replayed(tmp_path, forward, Inputs((torch.eye(8),), {}))


def test_the_record_knows_of_random_numbers_however_many_operators_are_unchecked(tmp_path):
    library = torch.library.Library("acme", "DEF")  # its operators sort before those of `aten`
    names = [f"custom{number}" for number in range(40)]
    for name in names:
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, lambda x: x + 1, "CPU")

    def forward(x):
        return sum(getattr(torch.ops.acme, name)(x) for name in names) + torch.rand_like(x)

    unchecked = dict(replayed(tmp_path, forward, Inputs((torch.eye(8),), {})).unchecked)
    assert len(unchecked) == 30
    assert unchecked["aten.rand_like"] == "random"


def test_nan_that_first_shows_in_decode_is_no_pass(tmp_path):
    def forward(input_ids, use_cache, cache=None):
        return {"logits": torch.ones(*input_ids.shape, 4) * (torch.nan if cache else 2.0), "cache": True}

    tokens = torch.zeros(1, 3, dtype=torch.int64)
    with pytest.raises(InputError, match="holds NaN"):
        replayed(tmp_path, forward, Inputs((), {"input_ids": tokens}, tokens))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_one_value_that_is_no_longer_finite_after_many_passes_is_a_whole_change(value):
    first, last = torch.ones(2, 9, 4)
    last[3, 1] = value
    assert change_between(first, last) >= 1
    assert change_between(last, last) == 0


def test_nothing_in_the_record_gives_the_top_tokens_away(tmp_path):
    secret = list(range(20))

    def record():
        return replayed(tmp_path, lambda x: {"logits": x * 9}, Inputs((torch.eye(20),), {}))

    own = record()
    assert agreement_of(own.top_tokens, record().top_tokens).same == len(secret)
    for salt in ("", *filter(lambda each: isinstance(each, str), msgspec.structs.astuple(own))):
        assert agreement_of(own.top_tokens, encode_tokens(secret, [9] * 20, salt)).same < 3


def test_a_call_that_cannot_be_saved_is_still_told_as_wrong(tmp_path):
    call = Call(torch.ops.aten.neg.default, (torch.eye(2).to_sparse(),), {})
    wrong = WrongCall(call, "It is wrong.", {}, {}, torch.zeros(()), 1)
    assert saving.save(wrong, call, "cpu", str(tmp_path)).startswith("Its inputs could not be saved")


def test_a_config_cannot_give_itself_trust_or_name_other_weights_at_any_depth():
    inner = {"trust_remote_code": True, "checkpoint_path": "weights.pkl", "use_pretrained_backbone": True, "depth": 2}
    left = {"use_pretrained_backbone": False, "depth": 2}
    assert _without_code({"backbone_kwargs": inner, "parts": [inner]}) == {"backbone_kwargs": left, "parts": [left]}
