"""Compiled and vector code, on arrays only. A permutation is one more target column."""
