"""PyTorch: every dispatched op, its module and phase, and the allocator's events."""
