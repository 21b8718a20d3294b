"""A residual network for tables, with the two methods that `--model sklearn:resnet.ResNet` needs, and probabilities."""

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn


class Block(nn.Sequential):
    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return rows + super().forward(rows)


class ResNet(ClassifierMixin, BaseEstimator):
    """It is given a matrix of standardised numbers and one-hot categories, and labels from 0 on."""

    def __init__(self, width: int = 64, blocks: int = 2, epochs: int = 30, random_state: int | None = None) -> None:
        self.width, self.blocks, self.epochs, self.random_state = width, blocks, epochs, random_state

    def fit(self, features: np.ndarray, labels: np.ndarray) -> "ResNet":
        torch.manual_seed(self.random_state or 0)
        self.classes_, width = np.unique(labels), self.width
        blocks = [
            Block(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.2), nn.Linear(width, width))
            for _ in range(self.blocks)
        ]
        self.network_ = nn.Sequential(
            nn.Linear(features.shape[1], width), *blocks, nn.Linear(width, len(self.classes_))
        )
        rows, targets = torch.tensor(features, dtype=torch.float32), torch.tensor(labels)
        optimiser = torch.optim.AdamW(self.network_.parameters())
        for _ in range(self.epochs):
            for batch in torch.randperm(len(rows)).split(128):
                optimiser.zero_grad()
                nn.functional.cross_entropy(self.network_(rows[batch]), targets[batch]).backward()
                optimiser.step()
        self.network_.eval()
        return self

    @torch.no_grad()
    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return self.network_(torch.tensor(features, dtype=torch.float32)).double().softmax(1).numpy()

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(features).argmax(1)]
