"""PyTorch's form of convolution, pooling and batch norm."""

SPECIAL = {}
