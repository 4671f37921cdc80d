import pytest
import torch
from torch import nn

from dunnock.config.task_settings import EncoderSettings
from dunnock.nn.bags import SparseEmbeddingBag
from dunnock.nn.dropout import Dropout
from dunnock.nn.encoders import build_encoder, concatenate_window
from dunnock.nn.pooling import POOLERS


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(3, 9, 6), torch.arange(9) < torch.tensor([[9], [4], [1]])


@pytest.mark.parametrize("layer", ["cnn", "lstm", "kim", "none"])
@pytest.mark.parametrize("pooling", POOLERS)
def test_padding_does_not_affect_output(batch, layer, pooling):
    encoder = build_encoder(6, EncoderSettings(layer=layer, width=5, depth=3)).eval()
    pooler = POOLERS[pooling](encoder.width)
    states, mask = batch
    batched = pooler(encoder(states, mask), mask)
    for row, length in enumerate(mask.sum(dim=1)):
        row_mask = mask[row, None, :length]
        unbatched = pooler(encoder(states[row, None, :length], row_mask), row_mask)
        torch.testing.assert_close(batched[row, None], unbatched)


def test_bilstm_matches_pytorch(batch):
    states, mask = batch
    encoder = build_encoder(6, EncoderSettings(layer="lstm", width=5, depth=1)).eval()
    reference = nn.LSTM(6, 5, bidirectional=True, batch_first=True)
    reverse = {
        f"{name}_reverse": value for name, value in encoder.backwards[0].state_dict().items()
    }
    reference.load_state_dict(encoder.forwards[0].state_dict() | reverse)
    packed = nn.utils.rnn.pack_padded_sequence(states.tanh(), mask.sum(dim=1), batch_first=True)
    expected, _ = nn.utils.rnn.pad_packed_sequence(reference(packed)[0], batch_first=True)
    torch.testing.assert_close(encoder(states, mask)[mask], expected[mask])


def test_linear_layer_on_windows_equals_convolution(batch):
    states, convolution = batch[0], nn.Conv1d(6, 4, 3, padding=2, dilation=2)
    weight = convolution.weight.transpose(1, 2).flatten(1)
    actual = nn.functional.linear(concatenate_window(states, (-2, 0, 2)), weight, convolution.bias)
    torch.testing.assert_close(actual, convolution(states.mT).mT)


def test_dropout_matches_its_probability_and_preserves_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(999, 101))
    assert (dropped == 0).float().mean(dim=0).sub(0.25).abs().max() < 0.06
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_sparse_embedding_bag_gradient_matches_pytorch():
    torch.manual_seed(0)
    embedding, reference = (
        SparseEmbeddingBag(7, 3, init_std=1),
        nn.EmbeddingBag(7, 3, mode="sum", include_last_offset=True),
    )
    reference.load_state_dict(embedding.state_dict())
    rows, weights, offsets = torch.randint(6, (20,)), torch.randn(20), torch.tensor([0, 0, 8, 20])
    embedding(rows, weights, offsets).square().sum().backward()
    reference(rows, offsets, weights).square().sum().backward()
    torch.testing.assert_close(embedding.weight.grad.to_dense(), reference.weight.grad)
    assert embedding.weight.grad._nnz() == len(rows.unique())
