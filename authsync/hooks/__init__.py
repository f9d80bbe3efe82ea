"""Answering editors' hooks: fast, offline, and never in the way."""
