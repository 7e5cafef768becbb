"""Rows in order along one feature: pooled, and searched for gross outliers and correlation."""
