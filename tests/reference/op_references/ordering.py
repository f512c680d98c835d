"""PyTorch's form of the operators that sort, scan and move single elements by index."""

SPECIAL = {}
