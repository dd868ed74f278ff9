"""Compiled bindings to libtilewise, one for each family and one for the runtime."""
