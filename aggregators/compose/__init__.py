"""Aggregators made of other aggregators."""
