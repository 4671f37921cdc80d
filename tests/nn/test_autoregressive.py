import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from dunnock.config.seq2seq import TokenEmbeddingSettings
from dunnock.nn.autoregressive import EncoderDecoder
from dunnock.nn.token_embeddings import TiedTokenEmbedding
from dunnock.nn.transformer import EncoderLayer, create_padding_mask
from dunnock.seq2seq.incremental_decoder import GraphIncrementalDecoder
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.seq2seq.shortlist import score_shortlists
from dunnock.training.muon import orthogonalize_matrices

VOCABULARY_SIZE = 30


def build_network(**overrides):
    sizes = {
        f"{side}.{key}": value
        for side in ("encoder", "decoder")
        for key, value in (("width", 16), ("depth", 2))
    }
    settings = Seq2SeqSettings.build({"encoder.layer": "transformer"}, sizes, overrides)
    torch.manual_seed(0)
    return (
        EncoderDecoder(VOCABULARY_SIZE, settings, settings.encoder, {}).eval().requires_grad_(False)
    )


def wrap_as_graph(model):
    def run_graph(inputs, graph_name):
        outputs = getattr(model, graph_name)(
            **{name: torch.tensor(x) for name, x in inputs.items()}
        )
        return {name: output.numpy().copy() for name, output in outputs.items()}

    return run_graph


@pytest.mark.parametrize("encoder", ["transformer", "lstm", "gated-cnn"])
@pytest.mark.parametrize("decoder", ["transformer", "lstm", "gated-cnn"])
@pytest.mark.parametrize(
    "overrides",
    [
        {"embedding.width": 8},
        {"decoder.attention": "additive", "decoder.attending": 1, "decoder.expansion": 0},
        {"decoder.attention": "none", "embedding.shared": False},
    ],
)
def test_incremental_decoding_equals_the_full_forward_pass(encoder, decoder, overrides):
    """Hypotheses branch and sentences finish. The reference decodes each sentence unpadded."""
    model = build_network(**{"encoder.layer": encoder, "decoder.layer": decoder} | overrides)
    rng, lengths = np.random.default_rng(0), np.array([6, 2, 4])
    source = rng.integers(VOCABULARY_SIZE, size=(3, 6))
    stepper = GraphIncrementalDecoder(
        wrap_as_graph(model), {"units": source, "real": np.arange(6) < lengths[:, None]}
    )
    sentences, generated = np.arange(3), np.zeros((3, 1, 1), int)
    for active_rows in ([0, 1, 2], [0, 1, 2], [2, 1], [0, 1], [1], [0]):
        scores = stepper.step(generated[:, :, -1])
        for sentence, prefixes, actual in zip(sentences, generated, scores, strict=True):
            source_ids = torch.tensor(source[sentence, : lengths[sentence]]).expand(
                len(prefixes), -1
            )
            states = model(source_ids, source_ids >= 0, torch.tensor(prefixes))["states"][:, -1]
            np.testing.assert_allclose(actual, model.head(states)["log_probabilities"], atol=1e-5)
        active_rows, parents = (
            np.array(active_rows),
            rng.permutation([[0, 1, 1], [2, 1, 2], [0, 0, 0]])[: len(active_rows)]
            % generated.shape[1],
        )
        stepper.reorder(active_rows, parents)
        next_ids = rng.integers(VOCABULARY_SIZE, size=(len(active_rows), 3, 1))
        sentences, generated = (
            sentences[active_rows],
            np.dstack([generated[active_rows[:, None], parents], next_ids]),
        )


def test_encoder_layer_matches_pytorch():
    layer = EncoderLayer(16, 4, 2, 0.0)
    reference = torch.nn.TransformerEncoderLayer(16, 4, 32, 0.0, batch_first=True, norm_first=True)
    attention = reference.self_attn
    attention.in_proj_weight, attention.in_proj_bias = layer.attention.project.parameters()
    attention.out_proj, reference.linear1, reference.linear2 = (
        layer.attention.output,
        *layer.feed.children(),
    )
    x, mask = torch.randn(2, 5, 16), torch.arange(5) < torch.tensor([[5], [3]])
    torch.testing.assert_close(
        layer(x, create_padding_mask(mask)), reference(x, src_key_padding_mask=~mask)
    )


def test_fused_loss_and_gradients_equal_cross_entropy():
    table = TiedTokenEmbedding(VOCABULARY_SIZE, 8, TokenEmbeddingSettings())
    states, token_ids = (
        torch.randn(700, 8, requires_grad=True),
        torch.randint(VOCABULARY_SIZE, (700,)),
    )
    weights, parameters = torch.rand(700), [states, table.table.weight, table.bias]
    log_likelihoods, mean = table.compute_log_likelihoods(states, token_ids)
    fused_loss = -(0.9 * log_likelihoods + 0.1 * mean) @ weights
    logits = states @ table.table.weight.T + table.bias
    reference_loss = (
        cross_entropy(logits, token_ids, label_smoothing=0.1, reduction="none") @ weights
    )
    torch.testing.assert_close(fused_loss, reference_loss)
    gradients = [torch.autograd.grad(loss, parameters) for loss in (fused_loss, reference_loss)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("beam", [1, 4, 6])
def test_the_shortlists_kernel_equals_the_head(beam):
    table = TiedTokenEmbedding(VOCABULARY_SIZE, 24, TokenEmbeddingSettings()).requires_grad_(False)
    table.bias.normal_()
    states, shortlists = torch.randn(2, beam, 24), torch.randperm(VOCABULARY_SIZE)[:20].view(2, 10)
    expected = table.compute_log_probabilities(states).gather(
        2, shortlists[:, None].expand(-1, beam, -1)
    )
    weights = (
        (table.table.weight / 2).numpy(),
        np.full(VOCABULARY_SIZE, 2, np.float32),
        table.bias.numpy(),
    )
    actual = score_shortlists(states.numpy(), shortlists.numpy(), *weights)
    np.testing.assert_allclose(actual, expected.log_softmax(dim=2), atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_preserves_singular_vectors_and_equalizes_singular_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    singular_values = (
        left.T
        @ orthogonalize_matrices((left * torch.logspace(0, 1.5, 8) @ right)[None])[0]
        @ right.T
    )
    torch.testing.assert_close(singular_values, singular_values.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < singular_values.diag().min() < singular_values.diag().max() < 1.3
