"""Whole tasks that are built on a fit."""
