"""How well a served detector finds what people labelled."""
