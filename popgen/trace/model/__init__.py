"""The model's own objects: its tensors, its arguments, and what it stores."""
