"""A small convolutional classifier that tells which way a stroke runs."""

import torch
from torch import nn

LABELS = ["horizontal", "vertical"]


class StrokeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 3, padding=1)
        self.conv = nn.Conv2d(16, 16, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(16)
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(16, len(LABELS))

    def forward(
        self, images: torch.Tensor, temperature: float = 1.0
    ) -> dict[str, torch.Tensor]:
        if images.size(2) > 64:
            images = nn.functional.max_pool2d(images, 2)
        x = self.stem(images).relu()
        x = (self.norm(self.conv(x)) + x).relu()
        features = x.view(x.size(0), 16, -1).amax(dim=2)
        logits = self.head(self.dropout(features)) / temperature
        return {"scores": logits.softmax(dim=1), "features": features}


def draw(count: int, height: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy pictures of one stroke each, and their classes."""
    classes = torch.randint(2, (count,))
    images = 0.1 * torch.randn(count, 1, height, width)
    for image, is_vertical in zip(images, classes, strict=True):
        lines = image[0].T if is_vertical else image[0]
        lines[torch.randint(len(lines), ())] += 1
    return images, classes


def build() -> tuple[nn.Module, tuple[torch.Tensor], dict[str, float]]:
    """Trains the model, in about a second, and returns it with an example call."""
    torch.manual_seed(0)
    model = StrokeNet()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(40):
        images, classes = draw(16, 12, 12)
        loss = nn.functional.nll_loss(model(images)["scores"].log(), classes)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval(), (draw(1, 12, 12)[0],), {"temperature": 1.0}
