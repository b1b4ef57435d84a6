"""Set up RecBole's autoencoders: its networks and losses, under a plain training loop.

Its own trainer and data pipeline would take several times as long, which would cost these models
most of their search and overstate their training time.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from recbole.model.general_recommender import CDAE, MultiDAE, MultiVAE
from scipy import sparse
from torch import nn

from benchmarks.accuracy.baselines.ranking import Steps, top

BATCH = 256
FIELDS = {"USER_ID_FIELD": "user", "ITEM_ID_FIELD": "item", "NEG_PREFIX": "", "device": "cpu"}
BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # elsewhere it is slower than float32


class SparseInput(nn.Module):
    """Dropout and then `linear`, computed on the few inputs that are not 0."""

    def __init__(self, linear: nn.Linear, dropout: float) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(linear.weight.detach().T.contiguous()), linear.bias
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        users, items = x.nonzero(as_tuple=True)
        starts = torch.searchsorted(users.contiguous(), torch.arange(len(x)))
        values = self.dropout(x[users, items])
        return self.bias + nn.functional.embedding_bag(
            items, self.weight, starts, mode="sum", per_sample_weights=values
        )


class PaperVAE(MultiVAE):
    """RecBole scales the sampling noise by 0.01, which all but removes it. Liang et al. do not."""

    def reparameterize(self, mu: torch.Tensor, logvar: torch.Tensor) -> torch.Tensor:
        return mu + torch.randn_like(mu) * torch.exp(logvar / 2) if self.training else mu


def cdae(X: sparse.csr_matrix, width: int, dropout: float, activation: str, **adam: float) -> Steps:
    config = {"loss_type": "BCE", "hid_activation": activation, "out_activation": "sigmoid"}
    config |= {"reg_weight_1": 0, "reg_weight_2": 0}  # weight decay does that, on every layer
    model = _build(CDAE, X, embedding_size=width, corruption_ratio=0, **config)
    model.h_item = SparseInput(model.h_item, dropout)
    # From a bias of 0, the hidden units saturate to learn that nearly every target is 0.
    shares = torch.tensor((X.getnnz(axis=0) + 1) / (X.shape[0] + 2), dtype=torch.float32)
    model.out_layer.bias.data = shares.logit()
    return _steps(model, X, **adam)


def mult_dae(X: sparse.csr_matrix, width: int, dropout: float, **adam: float) -> Steps:
    model = _build(MultiDAE, X, mlp_hidden_size=[], latent_dimension=width, dropout_prob=0)
    layers = model.encoder.mlp_layers
    layers[1] = SparseInput(layers[1], dropout)
    return _steps(model, X, **adam)


def mult_vae(
    X: sparse.csr_matrix, hidden: list[int], width: int, dropout: float, beta: float, **adam: float
) -> Steps:
    # RecBole's latent dimension counts the means and the variances.
    config = {"mlp_hidden_size": hidden, "latent_dimension": 2 * width, "dropout_prob": 0}
    model = _build(PaperVAE, X, anneal_cap=beta, total_anneal_steps=0, **config)
    model.encoder[0] = SparseInput(model.encoder[0], dropout)
    return _steps(model, X, **adam)


def _build(network: type, X: sparse.csr_matrix, **config: Any) -> Any:
    torch.manual_seed(0)
    sizes = {"user": X.shape[0], "item": X.shape[1]}
    dataset = SimpleNamespace(num=sizes.get, history_item_matrix=lambda: [torch.empty(0)] * 3)
    model = network(FIELDS | config, dataset)
    # RecBole's own version pads with item 0, which is a real item here.
    model.get_rating_matrix = lambda users: torch.from_numpy(X[users.numpy()].toarray())
    return model


def _steps(model: Any, X: sparse.csr_matrix, **adam: float) -> Steps:
    weights, biases = ([p for p in model.parameters() if p.ndim == ndim] for ndim in (2, 1))
    groups = [{"params": weights}, {"params": biases, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, fused=True, **adam)

    def epoch() -> None:
        model.train()
        for users in torch.randperm(X.shape[0]).split(BATCH):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
                loss = model.calculate_loss({"user": users})
            loss.backward()
            optimizer.step()

    @torch.no_grad()
    def score(users: np.ndarray) -> np.ndarray:
        scores = model.eval().full_sort_predict({"user": torch.from_numpy(users)})
        return scores.view(len(users), -1).numpy()

    return epoch, lambda: top(score, X)
