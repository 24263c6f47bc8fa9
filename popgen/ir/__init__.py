"""The IR: its graph, builder, sizes and passes."""
