import pytest
import torch

from ringfence.errors import InputError
from training.device import choose_device


def test_auto_takes_a_gpu_if_there_is_one_and_cpu_never_does():
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    assert choose_device("cpu").type == "cpu"


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="auto, cpu or cuda, not 'tpu'"):
        choose_device("tpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_says_what_to_do():
    with pytest.raises(InputError, match="--device cpu"):
        choose_device("cuda")
