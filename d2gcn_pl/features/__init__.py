"""Fitted encoders, which turn columns, matrices and edges into features.

Every encoder implements :class:`~.base.Encoder`. To add a kind of column, write its encoder in a
new file and list it in :data:`~.columns.COLUMN_ENCODERS`.
"""
