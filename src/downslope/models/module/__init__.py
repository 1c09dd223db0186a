"""Training a user's own `torch.nn.Module`. All but `result` import PyTorch, so this file imports nothing."""
