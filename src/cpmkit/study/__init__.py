"""The subjects who can be analysed, lined up and split."""
