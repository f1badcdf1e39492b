"""Describes a model or a bundle, as a record that `aotc inspect` prints or draws."""
