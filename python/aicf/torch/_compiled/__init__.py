"""`torch.compile(model, backend="aicf")`: Inductor with a pass that calls aicf."""
